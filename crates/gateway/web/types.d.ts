// What the pages read of the gateway's replies (the client crate's module `wire`), and the globals that xterm.js defines.

interface Session {
  name: string;
  user: string | null;
  phase: "Pending" | "Starting" | "Provisioning" | "Ready" | "Stopped" | "Ended" | "Failed";
  ready: boolean;
  reason: string | null;
  message: string | null;
  readyAt: string | null;
  expiresAt: string | null;
  endsAt?: string | null;
  idleTimeoutSeconds?: number | null;
  expiryStops: boolean;
  createdAt: string | null;
  diskKeptUntil: string | null;
  extendable: boolean;
  extendableSeconds?: number | null;
  notExtendable: "Ended" | "ClassEnds" | "Unlimited" | "AtCap" | null;
  wakeable: boolean;
  reviews: string | null;
  labVersion?: string | null;
  points: number | null;
  maxPoints: number | null;
  machine: {
    persistent: boolean;
    resets: number;
    guestsLost: number;
    troubled: boolean;
    running: boolean;
    stages: Stage[];
  };
  machines?: SessionMachine[] | null;
  steps: Attempts[];
}

interface SessionMachine extends Pick<Session, "phase" | "ready" | "reason" | "message"> {
  name: string;
  persistent: boolean;
  guestsLost: number;
  troubled: boolean;
  stages: Stage[];
}

/** One of a session's machines, as the pages use it. Every session has at least one. */
interface Machine {
  /** For the parameter `machine`, and for what the browser remembers. The first machine's is empty. */
  id: string;
  /** What the lab calls it, if anything. */
  name: string | undefined;
  /** Its name if the session has others, and else empty. */
  label: string;
  ready: boolean;
  /** The session as if it had only this machine. */
  session: Session;
}

interface Stage {
  name: string;
  state: "Pending" | "Running" | "Succeeded" | "Failed";
}

interface Attempts {
  id: string;
  passed: boolean;
  overridden: boolean;
  attempts: number;
  message: string | null;
  triesLeft?: number | null;
  /** Not in a class's rows. */
  locked?: boolean;
  /** Likewise. */
  predatesDisk?: boolean;
}

interface LabText {
  language: string;
  languages: string[];
  note: string | null;
  title: string;
  description: string | null;
  intro: string | null;
  finish: string | null;
  steps: StepText[];
  ports: { port: number; title: string | null; machine?: string }[];
}

interface Weighted {
  kind: "check" | "page" | "quiz";
  points: number;
  optional: boolean;
}

interface StepText extends Weighted {
  id: string;
  title: string;
  task: string;
  hint: string | null;
  hasSetup: boolean;
  machine?: string;
  quiz: Quiz | null;
}

interface Quiz {
  choices: string[];
  multiple: boolean;
}

/** What the page adds up. `points` and `total` are those of the required steps. */
interface Score {
  points: number;
  total: number;
  bonus: number;
  isWeighted: boolean;
}

/** How a request to open a step stands. */
interface Preparation {
  state: "running" | "done" | "failed";
  error?: unknown;
}

/** What the buttons on a block of code do. */
interface CodeActions {
  /** Without a machine's name, into the current terminal. */
  paste: (text: string, machine?: string) => unknown;
  /** Without a machine's name, on the first. */
  run: (text: string, interrupts: boolean, machine?: string) => unknown;
  /** What to call the machine that `run` would use, if there are several. */
  labelOf: (machine?: string) => string | undefined;
  /** Asks about files that are unsaved in the editor, and gives whether to go on. */
  confirmSaved: () => Promise<boolean>;
}

interface CheckReply {
  result: "Passed" | "NotYet" | "CouldNotCheck";
  thisRun?: CheckReply["result"];
  message: string;
  expected: string | null;
  found: string | null;
  triesLeft?: number | null;
}

/** A check's reply, or what the page makes of a stored result. */
interface Verdict extends CheckReply {
  isOverride?: boolean;
  isUnanswered?: boolean;
}

interface Membership {
  user: string;
  name: string | null;
  session: Session | null;
  startsAt: string | null;
  ended: boolean;
}

interface ClassGrades {
  name: string;
  lab: string;
  title: string;
  startsAt: string | null;
  endsAt: string | null;
  ended: boolean;
  reopenable: boolean;
  steps: (Weighted & { id: string; title: string; removed: boolean })[];
  learners: Learner[];
  activity?: { hasRoster: boolean; rosterProblem: string | null };
}

interface Passback {
  state: "Owed" | "Delivered" | "Refused" | "Superseded";
  sentAt: string | null;
  retryAt: string | null;
  reason:
    | "Unreachable"
    | "Throttled"
    | "Unauthorized"
    | "AddressNotAllowed"
    | "PlatformHasLater"
    | "NotRegistered"
    | "NoGradeColumn"
    | "Rejected"
    | null;
  message: string | null;
}

interface Learner {
  passback?: Passback | null;
  user: string;
  name: string | null;
  group: string | null;
  onRoster: boolean;
  session: Session | null;
  passed: number;
  outOf: number;
  points: number;
  maxPoints: number;
  finished: boolean;
  currentStep: number | null;
  stuck: "Machine" | "Grader" | "Checks" | "Time" | null;
  stuckOn: string | null;
  brokenCheck: string | null;
  hasFiles: boolean;
  steps: Attempts[];
}

/** Only what has changed: of the learner, of their session, and of their steps, each of which is whole. */
interface LearnerChange extends Partial<Omit<Learner, "session">> {
  user: string;
  session?: Partial<Session> | null;
}

interface Readmissions {
  items: { user: string; isNew: boolean; error: string | null }[];
}

/** `wire::History`, a name that the browser has taken. */
interface LearnerHistory {
  attempts: {
    time: string;
    step: string;
    verdict: CheckReply["result"];
    expected: string | null;
    found: string | null;
    grader: string;
  }[];
  overrides: { time: string; step: string; verdict: "Pass" | "Fail" | "Undo"; by: string; reason: string }[];
  folded: { step: string; attempts: number }[];
}

/** A terminal's text frames (the protocol crate's frame.rs). */
type Control =
  | { type: "attached"; shell: number; offset: number; replay: number }
  | { type: "ack"; received: number }
  | { type: "resize"; cols: number; rows: number }
  | { type: "notice"; text: string; kind?: string }
  | { type: "helpers"; helpers: Helper[] }
  | { type: "ports"; ports: number[] }
  | { type: "exit"; code: number }
  | { type: "error"; message: string; reason?: string };

interface Helper {
  name: string;
  terminal: string;
  watching: boolean;
}

interface Link {
  url: string;
}

declare const Terminal: typeof import("@xterm/xterm").Terminal;
declare const FitAddon: typeof import("@xterm/addon-fit");
declare const SearchAddon: typeof import("@xterm/addon-search");
declare const Unicode11Addon: typeof import("@xterm/addon-unicode11");
declare const WebLinksAddon: typeof import("@xterm/addon-web-links");
declare var trustedTypes:
  | { createPolicy(name: string, rules: { createHTML(html: string): string }): { createHTML(html: string): string } }
  | undefined;

// What the pages read of the gateway's replies (the client crate's wire.rs), and the globals that xterm.js defines.

interface Session {
  name: string;
  user: string | null;
  phase: "Pending" | "Starting" | "Provisioning" | "Ready" | "Stopped" | "Ended" | "Failed";
  ready: boolean;
  reason: string | null;
  message: string | null;
  readyAt: string | null;
  expiresAt: string | null;
  expiryStops: boolean;
  createdAt: string | null;
  diskKeptUntil: string | null;
  extendable: boolean;
  notExtendable: "Ended" | "ClassEnds" | "Unlimited" | "AtCap" | null;
  wakeable: boolean;
  reviews: string | null;
  machine: { persistent: boolean; resets: number; guestsLost: number; troubled: boolean; stages: Stage[] };
  steps: Attempts[];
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
}

interface LabText {
  language: string;
  languages: string[];
  note: string | null;
  title: string;
  intro: string | null;
  steps: StepText[];
}

interface StepText {
  id: string;
  title: string;
  task: string;
  hint: string | null;
}

interface CheckReply {
  result: "Passed" | "NotYet" | "CouldNotCheck";
  message: string;
  expected: string | null;
  found: string | null;
}

/** A check's reply, or what the page makes of a stored result. */
interface Verdict extends CheckReply {
  isOverride?: boolean;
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
  steps: { id: string; title: string; removed: boolean }[];
  learners: Learner[];
}

interface Learner {
  user: string;
  name: string | null;
  group: string | null;
  onRoster: boolean;
  session: Session | null;
  passed: number;
  outOf: number;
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

/** `History` in wire.rs, a name that the browser has taken. */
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

interface Link {
  url: string;
}

declare const Terminal: typeof import("@xterm/xterm").Terminal;
declare const FitAddon: typeof import("@xterm/addon-fit");
declare var trustedTypes:
  | { createPolicy(name: string, rules: { createHTML(html: string): string }): { createHTML(html: string): string } }
  | undefined;

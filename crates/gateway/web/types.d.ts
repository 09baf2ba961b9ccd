// What the pages read of the gateway's replies (src/wire.rs), and the globals that xterm.js defines.

interface Session {
  name: string;
  user: string | null;
  phase: "Pending" | "Starting" | "Provisioning" | "Ready" | "Stopped" | "Ended" | "Failed";
  ready: boolean;
  reason: string | null;
  message: string | null;
  readyAt: string | null;
  expiresAt: string | null;
  extendable: boolean;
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

interface ClassGrades {
  name: string;
  lab: string;
  title: string;
  endsAt: string | null;
  steps: { id: string; title: string; removed: boolean }[];
  learners: Learner[];
}

interface Learner {
  user: string;
  onRoster: boolean;
  session: Session | null;
  passed: number;
  currentStep: number | null;
  stuck: "Machine" | "Checks" | "Time" | null;
  steps: Attempts[];
}

declare const Terminal: typeof import("@xterm/xterm").Terminal;
declare const FitAddon: typeof import("@xterm/addon-fit");
declare var trustedTypes:
  | { createPolicy(name: string, rules: { createHTML(html: string): string }): { createHTML(html: string): string } }
  | undefined;

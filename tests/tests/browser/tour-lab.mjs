// A lab folder that uses every part of the format that a page shows.

import { mkdir, mkdtemp, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

const fence = (info, code) => `\`\`\`${info}\n${code}\n\`\`\``;
const DOT = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7";

/** Its script would leave a mark on the document that it ran in. */
export const diagram = (colour) => `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 400 80">
<script>document.documentElement.setAttribute("data-ran", "yes")</script>
<rect x="140" y="10" width="120" height="60" rx="8" fill="${colour}"/>
<path d="M80 40h60m120 0h60" stroke="black"/><text x="25" y="45">client</text><text x="330" y="45">disk</text></svg>`;

export const WELCOME = `<br>
![A request's way](way.svg)

![](../../dot.gif) ![The server room](absent.png)

${fence("sh run", "first=$((6 * 7))\necho ran-$first")}
${fence("text nocopy", `ran-NUMBER${"   COLUMN".repeat(10)}`)}
<details><summary>If it **hangs**</summary>
${fence("run interrupt", "echo free-$first")}
</details>
`;

const FILES = {
  "lab.yaml": `title: A tour
description: Mend a <b>service</b>, and say why it broke.
steps:
  - {id: welcome, title: Look around}
  - {id: mend, title: Mend the service, points: 3}
  - {id: extra, title: Go further, points: 2, optional: true}
  - {id: why, title: Why it broke, quiz: {choices: [The **disk**, "\`DNS\`", The moon], answer: [2], tries: 2}}
  - {id: which, title: What helps, points: 2, quiz: {choices: [Logs, Luck, Metrics], answer: [1, 3]}}
translations:
  - language: ja
    title: ツアー
    steps:
      - {id: why, title: 壊れた理由, choices: [ディスク, DNS, 月]}
`,
  "intro.md": "This takes five minutes.",
  "finish.md": "You can now **mend** a service.",
  "finish.ja.md": "これでサービスを直せます。",
  "dot.gif": Buffer.from(DOT, "base64"),
  "steps/welcome/task.md": WELCOME,
  "steps/welcome/way.svg": diagram("#0b7a6b"),
  "steps/mend/task.md": `Remove the fault.\n\n${fence("run", "rm /root/fault; echo removed-$?")}`,
  "steps/mend/hint.md": "It is a file.",
  // It waits for the test to say how it should end.
  "steps/mend/setup.sh": `until [[ -s /root/outcome ]]; do sleep 0.1; done
read -r outcome < /root/outcome; rm /root/outcome
[[ $outcome == work ]] || { echo "the <i>mirror</i> is down"; exit 3; }
touch /root/fault`,
  "steps/mend/check.sh": '[[ ! -e /root/fault ]] || fail "no fault" "a fault, in language $LABYARD_LANGUAGE"',
  "steps/extra/task.md": `Make a file.\n\n${fence("sh", "touch /root/extra")}`,
  "steps/extra/verify.sh": "#!/bin/bash\ntest -e /root/extra",
  "steps/why/task.md": "What was at fault?",
  "steps/why/task.ja.md": "原因は何でしたか。",
  "steps/which/task.md": "What would have told you sooner?",
};

export const folder = await mkdtemp(join(tmpdir(), "labyard-browser-"));
export const tour = join(folder, "tour");

export async function save(files) {
  for (const [name, content] of Object.entries(files)) {
    await mkdir(dirname(join(tour, name)), { recursive: true });
    await writeFile(join(tour, name), content);
  }
}

await save(FILES);

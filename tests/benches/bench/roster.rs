//! Reading a large roster, against starting the command for a roster of one.

use std::time::{Duration, Instant};

use labyard_tests::{Command, binary};

use crate::{percentile, row, show};

async fn import(rows: usize) -> Duration {
    let file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
    let lines: String =
        (0..rows).map(|row| format!("Learner {row};learner{row}@example.com;Gruppe Ä\r\n")).collect();
    std::fs::write(&file, format!("\u{feff}Autumn class\r\nName;Email;Group\r\n{lines}")).unwrap();
    let mut times = Vec::new();
    for _ in 0..9 {
        let command =
            Command::new(binary("labyard")).args(["class", "import", "--lab=l", "--name=c", "--dry-run"]);
        let began = Instant::now();
        let output = command.args([file.path()]).await;
        times.push(began.elapsed());
        // So many are more than a class may have, and the refusal counts them all.
        let counted = output.stderr.replace(',', "").contains(&rows.to_string());
        assert!(output.code == 0 || counted, "{output:?}");
    }
    percentile(&times, 50)
}

pub async fn run() {
    let (one, many) = (import(1).await, import(10_000).await);
    let cells =
        [show(many), format!("{} for one row", show(one)), format!("{:.1}x", many.div_duration_f64(one))];
    row("Reading a roster of 10,000 rows", cells);
}

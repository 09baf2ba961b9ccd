//! `doctor --smoke`: one real session, used as a learner would use it and then deleted.

use std::time::Duration;

use anyhow::{Result, anyhow};
use kube::ResourceExt;
use kube::api::{DeleteParams, PostParams};
use labyard_api::{ConditionType, LabSession, LabSessionSpec, ObjectName, Phase, names};
use labyard_protocol::{Frame, last_lines};
use tokio_util::sync::CancellationToken;

use super::facts::Facts;
use super::{Check, Verdict};
use crate::cluster::Cluster;
use crate::gateway::Gateway;
use crate::guest::exec::converse;
use crate::options::Options;
use crate::session::{self, wait};
use crate::text;

/// Frees the machine even if this command is killed.
const TTL_SECONDS: u64 = 3600;
/// For each script, before the time scale.
const SCRIPT_TIMEOUT: Duration = Duration::from_secs(120);
const OUTPUT_BYTES: usize = 64 << 10;
const SEE_LOGS: &str = "Start a session to keep with `labyard start --wait`, and read `labyard logs`.";

/// Takes the source and version of a provider, if the guest has one.
const OPEN_TOFU: &str = r#"cd "$(mktemp -d)"
echo 'resource "terraform_data" "smoke" {}' >main.tf
if (($#)); then
  printf 'terraform {\n required_providers {\n it = { source = "%s", version = "%s" }\n }\n}\n' "$1" "$2" >>main.tf
fi
tofu init -no-color >/dev/null
tofu apply -no-color -auto-approve >/dev/null
tofu version | sed -n 1p"#;
/// The agent is static, so it runs in any image.
const DOCKER: &str = r#"if (($#)); then
  docker run --rm --volume /usr/local/bin/labyard-agent:/smoke:ro --entrypoint /smoke -- "$1" --help >/dev/null
fi
docker version --format 'Docker {{.Server.Version}}'"#;
/// Only the greeting proves a connection: some networks accept one and then drop it.
const ISOLATION: &str = r#"if timeout 5 bash -c 'head -n 1 <"/dev/tcp/$1/$2"' dial "$@" 2>/dev/null | grep -q canary; then
  echo "the guest reached the operator's canary"
  exit 1
fi
echo "the guest cannot reach the operator's canary""#;

pub async fn run(
    cluster: &Cluster,
    options: &Options,
    facts: &Facts,
    interrupted: &CancellationToken,
) -> Vec<Check> {
    // Chosen here, so that cleaning up never depends on a reply.
    let name = names::hashed("doctor", &[&fastrand::u64(..).to_string()]);
    let tried = interrupted.run_until_cancelled(try_session(cluster, options, facts, &name)).await;
    let tried = tried.unwrap_or_else(|| Err(anyhow!("interrupted")));
    let mut checks = tried.unwrap_or_else(|error| {
        let verdict = Verdict::failed(format!("{error:#}"), "Run this again once that is put right.");
        vec![Check { name: "smoke-start", verdict }]
    });
    let verdict =
        match cluster.call(cluster.api::<LabSession>().delete_opt(&name, &DeleteParams::default())).await {
            Ok(_) => Verdict::ok(format!("deleted session {name}")),
            Err(error) => Verdict::failed(
                format!("{error:#}"),
                format!("Run `kubectl delete labsession {name}{}`.", cluster.scope),
            ),
        };
    checks.push(Check { name: "smoke-cleanup", verdict });
    checks
}

pub async fn create(cluster: &Cluster, name: &str, lab: Option<ObjectName>) -> Result<LabSession> {
    let ttl = Some(labyard_api::Duration::from_seconds(TTL_SECONDS));
    let session = LabSession::new(name, LabSessionSpec { lab, ttl, ..LabSessionSpec::default() });
    cluster.call(cluster.api().create(&PostParams::default(), &session)).await
}

/// The session once it is Ready, has failed or has had its time. One that waits for a slot or a quota never fails by itself.
pub async fn settled(cluster: &Cluster, facts: &Facts, session: &LabSession) -> Result<LabSession> {
    let patience = facts.config().start_deadline.to_std() + Duration::from_secs(60);
    match tokio::time::timeout(patience, wait::settled(cluster, session, "")).await {
        Ok(settled) => settled,
        Err(_) => session::get(cluster, &session.name_any()).await,
    }
}

async fn try_session(cluster: &Cluster, options: &Options, facts: &Facts, name: &str) -> Result<Vec<Check>> {
    let config = facts.config();
    let session = settled(cluster, facts, &create(cluster, name, None).await?).await?;
    if session.phase() != Phase::Ready {
        let ready = session.ready_condition();
        let why = ready.map_or("no answer".into(), |ready| format!("{}: {}", ready.reason, ready.message));
        return Ok(vec![Check { name: "smoke-start", verdict: Verdict::failed(why, SEE_LOGS) }]);
    }

    let gateway = Gateway::connect(cluster, options).await?;
    let guest =
        Guest { gateway, session: session.name_any(), patience: SCRIPT_TIMEOUT * config.time_scale.max(1) };
    let status = session.status.unwrap_or_default();
    let isolated = status.condition(ConditionType::Isolated).filter(|isolated| isolated.status != "True");
    let enforce = "Use a network plugin that enforces NetworkPolicies, such as Calico or Cilium.";
    let isolation = match (isolated, config.advertise_address.or(facts.service_address())) {
        (Some(isolated), _) => Verdict::failed(&isolated.message, enforce),
        (None, None) => Verdict::ok("the operator found the guest isolated"),
        (None, Some(address)) => {
            guest.judge(ISOLATION, vec![address.to_string(), names::CANARY_PORT.to_string()], enforce).await
        }
    };
    let inventory = status.inventory.unwrap_or_default();
    let provider = inventory.providers.first().map(|it| vec![it.source.clone(), it.version.clone()]);
    let image = inventory.images.first().map(|image| vec![image.name.clone()]);
    let open_tofu = guest.judge(OPEN_TOFU, provider.unwrap_or_default(), SEE_LOGS).await;
    let docker = match inventory.docker {
        None if facts.is_local() => Verdict::skipped("this local node has no Docker"),
        _ => guest.judge(DOCKER, image.unwrap_or_default(), SEE_LOGS).await,
    };
    Ok(vec![
        Check {
            name: "smoke-start",
            verdict: Verdict::ok(format!("session {name} is Ready on {}", inventory.os)),
        },
        Check { name: "smoke-opentofu", verdict: open_tofu },
        Check { name: "smoke-docker", verdict: docker },
        Check { name: "smoke-isolation", verdict: isolation },
    ])
}

struct Guest {
    gateway: Gateway,
    session: String,
    patience: Duration,
}

impl Guest {
    /// Runs a script, whose exit code is the outcome and whose last lines are the message.
    async fn judge(&self, script: &str, args: Vec<String>, fix: &str) -> Verdict {
        let command = ["bash", "-ec", script, "smoke"].map(String::from).into_iter().chain(args).collect();
        let mut printed = Vec::new();
        let run = async {
            let keep = |frame| {
                if let (Frame::Stdout(bytes) | Frame::Stderr(bytes), true) =
                    (frame, printed.len() < OUTPUT_BYTES)
                {
                    printed.extend_from_slice(&bytes);
                }
                Ok(())
            };
            converse(self.gateway.exec(&self.session).await?, command, tokio::io::empty(), keep).await
        };
        let ended = tokio::time::timeout(self.patience, run).await;
        let last = |count| last_lines(&text::block(&printed), count);
        match ended {
            Ok(Ok(0)) => Verdict::ok(last(1)),
            Ok(Ok(_)) => Verdict::failed(last(5), fix),
            Ok(Err(error)) => Verdict::failed(format!("{error:#}"), SEE_LOGS),
            Err(_) => Verdict::failed(format!("no answer in {}", text::duration(self.patience)), SEE_LOGS),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn only_the_canarys_greeting_counts_as_a_breach() {
        for (greeting, is_isolated) in [(labyard_protocol::CANARY_GREETING, false), (b"".as_slice(), true)] {
            let canary = TcpListener::bind("127.0.0.1:0").unwrap();
            let port = canary.local_addr().unwrap().port().to_string();
            std::thread::spawn(move || canary.accept().unwrap().0.write_all(greeting));
            let dial = std::process::Command::new("bash")
                .args(["-ec", ISOLATION, "smoke", "127.0.0.1", &port])
                .output();
            assert_eq!(dial.unwrap().status.success(), is_isolated);
        }
    }
}

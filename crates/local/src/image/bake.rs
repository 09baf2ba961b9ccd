//! Boots one guest under QEMU, provisions it as the operator would, and keeps its root disk.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use axum::body::Bytes;
use labyard_api::{Config, ImageRef, Lab, Machine};
use labyard_cloud_init::{Architecture, Download, UserData};
use labyard_image::{clean_up, compress_command, log_tail, provision};
use labyard_protocol::{Agent, Inventory, PORT};
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::node::{Backend, CONSOLE, Egress, Exit, Guest, GuestSpec};
use crate::progress::{step, step_with};
use crate::vm::{self, Qemu};
use crate::{Cluster, control, files, overlay, tools};

/// Ubuntu's own disk has no room for Docker, the images and an install script. cloud-init grows its partition to fit.
const ROOT_BYTES: u64 = 8 << 30;

/// Gives a qcow2 file in the cluster's home, and what it holds. `index` is the machine's place in the lab's list.
pub async fn bake(
    cluster: &Cluster,
    lab: Option<&Lab>,
    index: usize,
    base: Option<ImageRef>,
) -> Result<(PathBuf, Inventory)> {
    let agent_download = serve_agent(cluster).await?;
    let mut config = Config::default();
    let prepared = Qemu::prepare(cluster, &mut config).await?;
    let network = if cluster.offline {
        Egress::only(vm::as_seen(cluster.host_ip()).into())
    } else {
        Egress::unrestricted()
    };
    let config = overlay::apply(&config, &cluster.overlay)?;
    let (_, machine) = config.machines_for(lab, None).swap_remove(index);
    let user_data = user_data(&config, &machine, agent_download)?;
    let (egress, egress_of_guest) = watch::channel(network);
    let dir = cluster.paths.home.join("guest");
    let spec = GuestSpec {
        uid: "bake".into(),
        hostname: "lab".into(),
        instance_id: "bake".into(),
        cpus: machine.cpu.unsigned_abs(),
        memory_bytes: machine.memory.bytes(),
        image: base.as_ref().unwrap_or(&machine.image).to_string(),
        disks: Vec::new(),
        user_data: user_data.render().context("the machine cannot be provisioned")?.into(),
        network_data: None,
        token: None,
        ports: vec![PORT],
        dir: dir.clone(),
        egress: egress_of_guest,
        udp: Default::default(),
    };

    for daemon in &prepared.daemons {
        control::supervise(&cluster.paths, daemon, async || true).await?;
    }
    let node = Qemu::open(cluster, prepared.settings).await?;
    step(&format!("Getting {}", spec.image), node.pull(&spec.image)).await?;
    std::fs::create_dir(&dir)?;
    node.make_root_disk(&spec, ROOT_BYTES).await?;
    let guest = node.start(spec).await?;
    let patience = Duration::from_secs(60) * config.time_scale.max(1);
    let agent = Agent::new(guest.address(PORT)?, &user_data.token).with_patience(patience);

    let deadline = config.start_deadline.to_std();
    let inventory = step_with("Running the stages", async |bar| {
        let show_stage = |stage: &str| bar.set_message(stage.to_owned());
        let close_egress = || drop(egress.send_replace(Egress::default()));
        let problem = tokio::select! {
            outcome = provision(&agent, &user_data.token, &machine, show_stage, close_egress) => return outcome,
            exit = guest.ended() => match exit {
                Exit::PoweredOff => "the guest powered off".to_owned(),
                Exit::Crashed => "QEMU crashed".to_owned(),
            },
            () = sleep(deadline) => format!("startDeadline ({}) passed", config.start_deadline),
        };
        let stage = bar.message();
        match agent.clone().with_patience(Duration::from_secs(10)).log(&stage).await {
            Ok(log) => bail!("{problem} in the stage {stage}. The end of its log:\n{}", log_tail(&log)),
            Err(_) => bail!("{problem} in the stage {stage}. The end of its console:\n{}", console(&dir)),
        }
    })
    .await?;
    let powered_off = async { guest.ended().await == Exit::PoweredOff };
    step("Removing the guest's identity", clean_up(&agent, powered_off, patience))
        .await
        .context("the stage clean-up failed")?;

    let disk = cluster.paths.home.join("disk.qcow2");
    let mut convert =
        compress_command(&tools::require("qemu-img", "qemu-utils")?, &dir.join(vm::OVERLAY), &disk);
    crate::process::mark(&cluster.paths, "convert", convert.as_std_mut());
    step("Compressing the disk", tools::run(&mut convert)).await?;
    Ok((disk, inventory))
}

/// Serves the agent that is beside this program, for as long as it runs.
async fn serve_agent(cluster: &Cluster) -> Result<Download> {
    let agent = Bytes::from(std::fs::read(tools::sibling("labyard-agent")?)?);
    let listener = tokio::net::TcpListener::bind((cluster.host_ip(), 0)).await?;
    let address = SocketAddr::from((vm::as_seen(cluster.host_ip()), listener.local_addr()?.port()));
    let download =
        Download { url: format!("http://{address}/agent"), sha256: hex::encode(Sha256::digest(&agent)) };
    let router = axum::Router::new().route("/agent", axum::routing::get(async move || agent));
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(download)
}

/// With no data disk, all that the stages fetch lands on the root disk.
fn user_data(config: &Config, machine: &Machine, agent: Download) -> Result<UserData> {
    let mut token = [0; 32];
    getrandom::fill(&mut token).map_err(|error| anyhow!("cannot make a token: {error}"))?;
    Ok(UserData {
        token: hex::encode(token),
        agents: [(Architecture::HOST, agent)].into(),
        ..labyard_machine::resolve::provisioning(config, machine)
    })
}

fn console(dir: &Path) -> String {
    log_tail(&files::tail(&dir.join(CONSOLE), usize::MAX))
}

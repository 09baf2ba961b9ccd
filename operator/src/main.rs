use std::process::ExitCode;

use clap::Parser;

#[tokio::main]
async fn main() -> ExitCode {
    #[allow(deprecated, reason = "kube brings ring, and one provider is enough")]
    rustls::crypto::ring::default_provider().install_default().ok();
    match labyard_operator::run(labyard_operator::Options::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

use std::process::ExitCode;

#[tokio::main]
async fn main() -> ExitCode {
    masterlb::cli::main().await
}

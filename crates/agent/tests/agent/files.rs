//! Copies in both directions.

use std::io;
use std::path::Path;

use bytes::Bytes;
use futures::{TryStreamExt, stream};
use labyard_protocol::{Error, archive};

use crate::guest::Guest;

async fn upload(guest: &Guest, from: &Path, to: &str) -> Result<(), Error> {
    let mut packed = Vec::new();
    archive::pack(from, &mut packed).unwrap();
    guest.agent.upload(to, stream::iter([io::Result::Ok(Bytes::from(packed))])).await
}

async fn download(guest: &Guest, from: &str, to: &Path) -> Result<(), Error> {
    let chunks: Vec<Bytes> = guest.agent.download(from).await?.try_collect().await?;
    archive::unpack(&*chunks.concat(), to, Path::new(from).file_name()).unwrap();
    Ok(())
}

#[tokio::test]
async fn a_tree_survives_the_round_trip() {
    let (guest, here) = (Guest::start().await, tempfile::tempdir().unwrap());
    let make = r#"
        mkdir -p '木 &?/empty' && cd '木 &?' && head -c 3M /dev/urandom >data && echo true >"$(printf 'n%.0s' {1..200})"
        chmod 750 n*; chmod 400 data; chmod 500 empty; ln -s ../nowhere link"#;
    guest.run(make).await;
    download(&guest, "木 &?", here.path()).await.unwrap();
    upload(&guest, &here.path().join("木 &?"), "copy").await.unwrap();
    let describe = "find . -printf '%p %y %m %l\n' | sort; cksum data";
    assert_eq!(
        guest.run(&format!("cd copy; {describe}")).await,
        guest.run(&format!("cd 木*; {describe}")).await
    );
}

#[tokio::test]
async fn the_destination_means_what_it_does_to_cp() {
    let (guest, here) = (Guest::start().await, tempfile::tempdir().unwrap());
    let file = here.path().join("file");
    std::fs::write(&file, "new\n").unwrap();
    guest.run("mkdir dir; echo old >old; mkfifo pipe").await;
    for to in ["dir", "old", "", guest.path("root/named").to_str().unwrap()] {
        upload(&guest, &file, to).await.unwrap();
    }
    assert_eq!(guest.run("cat dir/file old file named").await, "new\n".repeat(4));

    for (to, why) in
        [("missing/", "does not exist"), ("missing/x", "does not exist"), ("pipe", "another kind")]
    {
        let error = upload(&guest, &file, to).await.unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
    for (from, why) in [("missing", "No such file"), ("pipe", "only files and directories")] {
        let error = download(&guest, from, here.path()).await.unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
    assert_eq!(guest.run("ls -A").await, "dir\nfile\nnamed\nold\npipe\n");
}

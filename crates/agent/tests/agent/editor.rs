//! The editor's routes. A full disk and a mount point need a sandbox, and are in the gateway's tests.

use std::fmt::Debug;
use std::os::unix::fs::{MetadataExt, chown};
use std::{fs, io};

use bytes::Bytes;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use labyard_protocol::Error;
use labyard_protocol::editor::{ANY_VERSION, ENTRIES, FILE_BYTES, Fault, Kind, PATHS, Rename, SaveQuery};
use tokio::process::Command;

use crate::guest::{Guest, eventually};

impl Guest {
    async fn save(&self, path: &str, version: Option<&str>, content: &str) -> Result<String, Error> {
        let query = SaveQuery { path: path.into(), version: version.map(Into::into) };
        self.agent.save_file(&query, stream::iter([io::Result::Ok(Bytes::from(content.to_owned()))])).await
    }

    async fn open(&self, path: &str) -> Result<(Option<String>, Vec<u8>), Error> {
        let (version, chunks) = self.agent.read_file(path).await?;
        Ok((version, chunks.try_collect::<Vec<_>>().await?.concat()))
    }

    async fn version(&self, path: &str) -> Option<String> {
        self.agent.inspect(&[path]).await.unwrap().remove(0).version
    }

    async fn edit(&self, path: &str, content: &str) {
        self.save(path, self.version(path).await.as_deref(), content).await.unwrap();
    }

    async fn rename(&self, from: &str, to: &str) -> Result<(), Error> {
        self.agent.rename(&Rename { from: from.into(), to: to.into() }).await
    }
}

#[track_caller]
fn fault(outcome: Result<impl Debug, Error>) -> Fault {
    match outcome {
        Err(Error::Refused { status, .. }) => Fault::from_status(status.as_u16()).unwrap(),
        other => panic!("{other:?} is no refusal"),
    }
}

#[tokio::test]
async fn a_save_changes_only_the_content() {
    let guest = Guest::start().await;
    guest.run("echo old | tee plain target hard; ln hard twin; mkdir d; ln -s ../target d/link; ln -s new loose").await;
    let describe = |name: &str| {
        let path = guest.path(&format!("root/{name}"));
        let found = fs::metadata(&path).unwrap();
        (found.mode(), found.uid(), found.gid(), found.ino(), xattr::get(&path, "user.note").unwrap())
    };
    for name in ["plain", "target", "hard"] {
        let path = guest.path(&format!("root/{name}"));
        // Only root can give a file away. For others, the owner that is kept is their own.
        if nix::unistd::geteuid().is_root() {
            chown(&path, Some(1234), Some(5678)).unwrap();
        }
        xattr::set(&path, "user.note", b"kept").expect("TMPDIR must be on a disk with extended attributes");
    }
    guest.run("chmod 4750 plain; chmod 640 target; chmod 604 hard").await;
    let before = ["plain", "target", "hard"].map(describe);
    for content in ["\u{feff}longer\r\nand mixed\nwith no end", "x", ""] {
        for name in ["plain", "d/link", "hard", "loose"] {
            guest.edit(name, content).await;
        }
        assert_eq!(guest.run("cat plain target twin new").await, content.repeat(4));
        assert_eq!(["plain", "target", "hard"].map(describe), before);
    }
    assert_eq!(
        guest.run("readlink d/link loose; ls -A | xargs").await,
        "../target\nnew\nd hard loose new plain target twin\n"
    );

    guest.save("a/b/木 &?\n", None, "deep").await.unwrap();
    guest.run("touch usual; [[ $(stat -c %a a/b/*) == $(stat -c %a usual) && $(cat a/b/*) == deep ]]").await;
}

#[tokio::test]
async fn a_save_replaces_only_the_version_that_it_names_and_can_be_repeated() {
    let guest = Guest::start().await;
    let first = guest.save("f", None, "one").await.unwrap();
    assert_eq!(guest.save("f", None, "one").await.unwrap(), first);
    assert_eq!(fault(guest.save("f", None, "two").await), Fault::Exists);
    let second = guest.save("f", Some(&first), "two").await.unwrap();
    assert_eq!(guest.save("f", Some(&first), "two").await.unwrap(), second);
    assert_eq!(guest.open("f").await.unwrap(), (Some(second.clone()), b"two".into()));

    guest.run("touch -r f time; printf owt >f; touch -r time f").await;
    assert_ne!(guest.version("f").await.unwrap(), second, "the size and the time are the same");
    assert_eq!(fault(guest.save("f", Some(&second), "three").await), Fault::Changed);
    assert_eq!(guest.run("cat f").await, "owt");

    let version = guest.save("f", Some(ANY_VERSION), "three").await.unwrap();
    let rivals: Vec<_> = (0..20).map(|number| number.to_string()).collect();
    let saves = join_all(rivals.iter().map(|text| guest.save("f", Some(&version), text))).await;
    let won: Vec<_> = saves.into_iter().flatten().collect();
    assert_eq!(won, [guest.version("f").await.unwrap()]);

    guest.run("rm f time").await;
    assert_eq!(fault(guest.save("f", Some(&won[0]), "four").await), Fault::Changed);
    assert_eq!(guest.run("ls -A").await, "");
}

#[tokio::test]
async fn a_save_that_is_cut_off_or_too_large_leaves_the_old_file_and_nothing_else() {
    let guest = Guest::start().await;
    guest.run("echo old >f").await;
    let query = SaveQuery { path: "f".into(), version: Some(ANY_VERSION.into()) };
    let holds = async |files| {
        let count = || fs::read_dir(guest.path("root")).unwrap().count();
        eventually("the folder to change", || (count() == files).then_some(())).await;
    };
    let half = stream::iter([io::Result::Ok(Bytes::from("half"))]).chain(stream::pending());
    tokio::select! {
        saved = guest.agent.save_file(&query, half) => panic!("{saved:?}"),
        () = holds(2) => {}
    }
    holds(1).await;

    let flood = stream::repeat_with(|| io::Result::Ok(Bytes::from_static(&[0; 1 << 20])));
    let flood = flood.take((FILE_BYTES >> 20) as usize + 1);
    assert_eq!(fault(guest.agent.save_file(&query, flood).await), Fault::TooLarge);
    assert_eq!(guest.run("ls -A; cat f").await, "f\nold\n");
    assert!(guest.peak_mib() < 50, "{} MiB", guest.peak_mib());
}

#[tokio::test]
async fn what_is_no_small_file_is_refused_or_has_no_version() {
    let guest = Guest::start().await;
    guest
        .run(
            "mkfifo pipe; mkdir folder; truncate -s 1T huge; head -c 3M /dev/urandom >large; ln -s loop loop",
        )
        .await;
    for path in ["pipe", "folder", "/dev/zero"] {
        assert_eq!(fault(guest.open(path).await), Fault::NotAFile, "{path}");
    }
    for path in ["pipe", "folder", ""] {
        assert_eq!(fault(guest.save(path, Some(ANY_VERSION), "x").await), Fault::NotAFile, "{path}");
    }
    guest.run("cp /bin/sleep program").await;
    let _running = Command::new(guest.path("root/program")).arg("600").kill_on_drop(true).spawn().unwrap();
    let busy = guest.save("program", Some(ANY_VERSION), "x").await.unwrap_err();
    assert!(busy.to_string().contains("stop it"), "{busy}");
    assert_eq!(fault(guest.open("gone").await), Fault::Missing);
    assert_eq!(fault(guest.open("huge").await), Fault::TooLarge);
    assert_eq!(fault(guest.save("loop", None, "x").await), Fault::Other);
    assert_eq!(fault(guest.save("large/x", None, "x").await), Fault::Other);
    assert_eq!(fault(guest.save("huge", Some("00"), "x").await), Fault::Changed);
    assert!(guest.open("large").await.unwrap() == (None, fs::read(guest.path("root/large")).unwrap()));
    assert!(guest.open("/proc/version").await.unwrap().1.starts_with(b"Linux"), "its size is given as 0");

    let states = guest.agent.inspect(&["pipe", "huge", "large", "gone", "large/x", "loop"]).await.unwrap();
    assert!(states.iter().all(|state| state.version.is_none()));
    let kinds: Vec<_> = states.iter().map(|state| state.kind).collect();
    assert_eq!(
        kinds,
        [Kind::Special, Kind::File, Kind::File, Kind::Missing, Kind::Missing, Kind::Unreadable]
    );
}

#[tokio::test]
async fn a_listing_is_bounded_and_takes_any_name() {
    let guest = Guest::start().await;
    guest.run(r"mkdir odd many; touch odd/$'a\nb' odd/$'\xff'; ln -s ../many odd/link; cd many; seq -f %0200g 1100 | xargs touch").await;
    let [mut odd, many] = guest.agent.inspect(&["odd", "many"]).await.unwrap().try_into().unwrap();
    odd.entries.sort_by(|a, b| a.name.cmp(&b.name));
    let entries: Vec<_> = odd.entries.iter().map(|entry| (&*entry.name, entry.kind)).collect();
    assert_eq!(entries, [("a\nb", Kind::File), ("link", Kind::Folder), ("\u{fffd}", Kind::BadName)]);
    assert_eq!((odd.truncated, many.truncated, many.entries.len()), (false, true, ENTRIES));

    let all = guest.agent.inspect(&["many"; PATHS]).await.unwrap();
    assert!(all.iter().all(|state| state.truncated), "they share one reply");
}

#[tokio::test]
async fn a_rename_replaces_nothing_and_a_delete_follows_no_link() {
    let guest = Guest::start().await;
    guest.agent.make_folder("d/e").await.unwrap();
    guest.run("echo a >a; echo b >b; mkdir empty; ln -s d link").await;
    assert_eq!(fault(guest.agent.make_folder("a").await), Fault::Exists);
    assert_eq!(fault(guest.rename("a", "b").await), Fault::Exists);
    assert_eq!(fault(guest.rename("d", "empty").await), Fault::Exists);
    assert_eq!(fault(guest.rename("gone", "c").await), Fault::Missing);
    assert_eq!(fault(guest.rename("a", "gone/a").await), Fault::Other);
    assert_eq!(fault(guest.rename("d", "d/e/d").await), Fault::Other);
    guest.rename("a", "d/e/a").await.unwrap();

    for unnamed in ["", ".", "d/.."] {
        assert_eq!(fault(guest.agent.delete(unnamed).await), Fault::Other);
    }
    guest.agent.delete("link/").await.unwrap();
    assert_eq!(guest.run("cat d/e/a b").await, "a\nb\n");
    for path in ["d", "b", "b"] {
        guest.agent.delete(path).await.unwrap();
    }
    assert_eq!(guest.run("ls -A").await, "empty\n");
}

#[tokio::test]
async fn saving_is_activity_and_looking_is_not() {
    let guest = Guest::start().await;
    guest.write("root/f", "old");
    guest.open("f").await.unwrap();
    assert!(guest.version("f").await.is_some());
    assert_eq!(guest.agent.state().await.unwrap().idle_seconds, None);
    guest.edit("f", "new").await;
    assert!(guest.agent.state().await.unwrap().idle_seconds.is_some());
}

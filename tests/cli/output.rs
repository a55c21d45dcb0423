//! The output folder: the same bytes every time, whole or not at all, and never over a user's file.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::{Command, Stdio};

use crate::support::*;

fn contents(folder: &str) -> BTreeMap<OsString, Vec<u8>> {
    let entries = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries
        .map(|entry| {
            (
                entry.file_name(),
                std::fs::read(entry.path()).unwrap_or_default(),
            )
        })
        .collect()
}

fn analyze(binary: &str, folder: &str) -> String {
    format!("analyze {binary} -p {binary}.fdata -o {folder}")
}

#[test]
fn output_is_identical_for_any_number_of_jobs() {
    let scratch = Scratch::new();
    for format in ["parquet", "arrow"] {
        let [one, two, five] = [1, 2, 5].map(|jobs| {
            let folder = scratch.path(&format!("{format}{jobs}"));
            succeed(&format!(
                "{} --all --format {format} -j{jobs}",
                analyze("flow", &folder)
            ));
            contents(&folder)
        });
        assert!(one.len() == 18 && one == two && one == five);
    }
}

#[test]
fn a_new_run_replaces_our_files_and_keeps_the_users() {
    for users_file in ["out/notes.txt", "out/plots/a.png"] {
        let scratch = Scratch::new();
        let out = scratch.path("out");
        succeed(&format!("{} --format arrow", analyze("flow", &out)));
        let copy = scratch.write(
            "out/old_functions.arrow",
            bytes(&scratch.path("out/functions.arrow")),
        );
        scratch.write(users_file, "mine");
        succeed(&analyze("throws", &out));
        assert!(read(&scratch.path(users_file)) == "mine" && !bytes(&copy).is_empty());
        assert_eq!(
            (contents(&out).len(), contents(&scratch.path("")).len()),
            (18 + 2, 1)
        );
    }
}

#[test]
fn a_users_file_is_never_overwritten() {
    for name in ["functions.parquet", "views.sql"] {
        let scratch = Scratch::new();
        let file = scratch.write(&format!("out/{name}"), "mine");
        refused(
            &analyze("flow", &scratch.path("out")),
            &[name, "will not overwrite"],
        );
        assert_eq!(
            (read(&file).as_str(), contents(&scratch.path("out")).len()),
            ("mine", 1)
        );
    }
    let scratch = Scratch::new();
    let profile = scratch.write("p", read("flow.fdata"));
    refused(
        &format!("convert flow -p {profile} --to preagg -o {profile}"),
        &["one of the inputs"],
    );
}

/// A limit on file size fails a write just as a full disk does.
#[test]
fn a_failed_write_leaves_the_earlier_output() {
    let scratch = Scratch::new();
    let out = scratch.path("out");
    succeed(&analyze("flow", &out));
    let before = contents(&out);
    let script = format!(
        "trap '' XFSZ; ulimit -f 4; exec {} {}",
        env!("CARGO_BIN_EXE_dynoscope"),
        analyze("throws", &out)
    );
    let output = Command::new("sh")
        .args(["-c", &script])
        .current_dir(fixture(""))
        .output()
        .unwrap();
    assert_mentions(
        &String::from_utf8_lossy(&output.stderr),
        &[&out, "free some space"],
    );
    assert!(
        output.status.code() == Some(1)
            && contents(&out) == before
            && contents(&scratch.path("")).len() == 1
    );
}

#[test]
fn kills_and_rival_runs_never_leave_a_mix() {
    let scratch = Scratch::new();
    let (out, started) = (scratch.path("out"), std::time::Instant::now());
    let whole = ["flow", "throws"].map(|binary| {
        succeed(&analyze(binary, &out));
        contents(&out)
    });
    let duration = started.elapsed() / 2;
    for step in 0..20 {
        let [mut victim, mut rival] = ["flow", "throws"].map(|binary| {
            command(&analyze(binary, &out))
                .stdout(Stdio::null())
                .spawn()
                .unwrap()
        });
        std::thread::sleep(duration * step / 10);
        victim.kill().and_then(|()| victim.wait()).unwrap();
        assert!(rival.wait().unwrap().success() && whole.contains(&contents(&out)));
    }
    succeed(&analyze("flow", &out));
    assert_eq!(
        contents(&scratch.path("")).len(),
        1,
        "what the kills left has been cleared away"
    );
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command("functions flow -p flow.fdata")
        .stdout(writer)
        .output()
        .unwrap();
    assert_eq!((output.status.code(), output.stderr.len()), (Some(0), 0));
}

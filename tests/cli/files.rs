//! Where single files are written, which files of a folder are read, and inputs that change.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Stdio;

use crate::support::{
    Scratch, assert_mentions, bytes, command, int, json, read, refused, run_tool, succeed,
};

fn instructions(arguments: &str) -> i64 {
    int(&json(&format!("stats flow {arguments}"))["counters"]["instructions"])
}

#[test]
fn a_dash_is_standard_output_and_gets_nothing_else() {
    let scratch = Scratch::new();
    let file = scratch.path("file");
    let out = scratch.path("out");
    succeed(&format!("analyze flow -p flow.fdata -o {out}"));

    for start in [
        "merge flow.fdata flow.fdata --json -o",
        &format!("report {out} -o"),
    ] {
        succeed(&format!("{start} {file}"));
        assert_eq!(succeed(&format!("{start} -")).out, read(&file), "{start}");
    }
    refused("analyze flow -o -", &["folder"]);
}

#[test]
fn links_are_written_through_and_stay() {
    let scratch = Scratch::new();
    let [dangling, target, hard] = ["dangling", "target", "hard"].map(|name| scratch.path(name));
    symlink("target", &dangling).unwrap();

    succeed(&format!("merge flow.fdata -o {dangling}"));
    assert!(Path::new(&dangling).is_symlink());
    assert_eq!(read(&target), succeed("merge flow.fdata -o -").out);

    fs::hard_link(&target, &hard).unwrap();
    succeed(&format!("merge flow.preagg -o {hard}"));
    assert_eq!(read(&target), succeed("merge flow.preagg -o -").out);
}

#[test]
fn a_folder_counts_nothing_twice() {
    let scratch = Scratch::new();
    let folder = scratch.path("profiles");
    let profile = scratch.write("profiles/monday.fdata", read("flow.fdata"));
    symlink(&profile, scratch.path("profiles/latest")).unwrap();
    succeed(&format!("analyze flow -p {profile} -o {folder}/tables"));
    let once = instructions("-p flow.fdata");

    assert_eq!(instructions(&format!("-p {folder}")), once);

    for _ in 0..2 {
        fs::remove_dir_all(format!("{folder}/tables")).ok();
        succeed(&format!("merge {folder} -o {folder}/sum.fdata"));
        assert_eq!(instructions(&format!("-p {folder}/sum.fdata")), once);
    }
}

#[test]
fn output_folders_of_other_profiles_add_up() {
    let scratch = Scratch::new();
    let fleet = scratch.path("fleet");
    for host in ["a", "b"] {
        succeed(&format!("analyze flow -p flow.fdata -o {fleet}/{host}"));
    }
    succeed(&format!("analyze flow -p {fleet} -o {fleet}/sum"));

    assert_eq!(
        instructions(&format!("-p {fleet}")),
        2 * instructions("-p flow.fdata")
    );
}

#[test]
fn a_report_goes_with_its_tables_and_a_users_page_stays() {
    let scratch = Scratch::new();
    let out = scratch.path("out");
    let report = scratch.path("out/report.html");
    let analyze = format!("analyze flow -p flow.fdata -o {out}");
    succeed(&analyze);
    succeed(&format!("report {out}"));
    // A folder of the user's makes dynoscope replace the files one by one.
    scratch.write("out/notes/today", "");

    succeed(&analyze);
    assert!(!Path::new(&report).exists());

    fs::write(&report, "<p>mine</p>").unwrap();
    succeed(&analyze);
    assert_eq!(read(&report), "<p>mine</p>");
}

#[test]
fn a_binary_that_is_overwritten_during_the_run_is_refused() {
    let scratch = Scratch::new();
    let binary = scratch.write("flow", bytes("flow"));
    let pipe = scratch.path("pipe");
    run_tool("mkfifo", &[&pipe]);

    // With one job the binary is read first, so it has been by the time the pipe opens.
    let mut stats = command(&format!("stats {binary} -p {pipe} -j1"));
    let running = stats.stderr(Stdio::piped()).spawn().unwrap();
    let mut writer = File::create(&pipe).unwrap();
    fs::write(&binary, bytes("throws")).unwrap();
    writer.write_all(&bytes("flow.fdata")).unwrap();
    drop(writer);

    let finished = running.wait_with_output().unwrap();
    assert_eq!(finished.status.code(), Some(1));
    assert_mentions(
        &String::from_utf8_lossy(&finished.stderr),
        &[&binary, "changed"],
    );
}

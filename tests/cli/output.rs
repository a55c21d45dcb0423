//! The output folder: the same bytes every time, whole or not at all, and never over a user's file.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::{Child, Command, Stdio};
use std::time::Instant;
use std::{fs, io, thread};

use crate::support::{
    Scratch, assert_mentions, bytes, command, fixture, read, refused, run_command, succeed,
};

/// An output folder holds 28 tables and `views.sql`.
const OUTPUT_FILES: usize = 31;

/// The contents of each entry of a folder, by name. A folder inside it reads as empty.
fn entries(folder: &str) -> BTreeMap<OsString, Vec<u8>> {
    let mut entries = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap() {
        let entry = entry.unwrap();
        let contents = fs::read(entry.path()).unwrap_or_default();
        entries.insert(entry.file_name(), contents);
    }
    entries
}

fn analyze_line(binary: &str, folder: &str) -> String {
    format!("analyze {binary} -p {binary}.fdata -o {folder}")
}

#[track_caller]
fn assert_nothing_beside_the_output(scratch: &Scratch) {
    let names: Vec<OsString> = entries(&scratch.root()).into_keys().collect();
    assert_eq!(names, ["out"]);
}

#[test]
fn output_is_identical_for_any_number_of_jobs() {
    let scratch = Scratch::new();
    let output_of = |format: &str, jobs: u32| {
        // `views.sql` names its folder.
        let folder = scratch.path(format);
        let analyze = analyze_line("flow", &folder);
        succeed(&format!("{analyze} --all --format {format} -j{jobs}"));
        entries(&folder)
    };

    for format in ["parquet", "arrow"] {
        let serial = output_of(format, 1);

        assert_eq!(serial.len(), OUTPUT_FILES);
        for jobs in [2, 5] {
            assert!(output_of(format, jobs) == serial, "{format} with -j{jobs}");
        }
    }
}

#[test]
fn a_new_run_replaces_our_files_and_keeps_the_users() {
    for name in ["out/notes.txt", "out/plots/a.png"] {
        let scratch = Scratch::new();
        let out = scratch.path("out");
        succeed(&format!("{} --format arrow", analyze_line("flow", &out)));
        let table = bytes(&scratch.path("out/functions.arrow"));
        let users_copy = scratch.write("out/old_functions.arrow", table);
        let users_file = scratch.write(name, "mine");

        succeed(&analyze_line("throws", &out));

        assert_eq!(read(&users_file), "mine");
        assert!(!bytes(&users_copy).is_empty());
        assert_eq!(entries(&out).len(), OUTPUT_FILES + 2);
        assert_nothing_beside_the_output(&scratch);
    }
}

#[test]
fn a_users_file_is_never_overwritten() {
    for name in ["functions.parquet", "views.sql"] {
        let scratch = Scratch::new();
        let out = scratch.path("out");
        let users_file = scratch.write(&format!("out/{name}"), "mine");

        refused(&analyze_line("flow", &out), &[name, "will not overwrite"]);

        assert_eq!(read(&users_file), "mine");
        assert_eq!(entries(&out).len(), 1);
    }
}

#[test]
fn an_input_is_never_overwritten() {
    let scratch = Scratch::new();
    let profile = scratch.write("profile", read("flow.fdata"));

    refused(
        &format!("convert flow -p {profile} --to preagg -o {profile}"),
        &["one of the inputs"],
    );
}

#[test]
fn a_failed_write_leaves_the_earlier_output() {
    let scratch = Scratch::new();
    let out = scratch.path("out");
    succeed(&analyze_line("flow", &out));
    let earlier = entries(&out);
    // A limit on file size fails a write just as a full disk does.
    let program = env!("CARGO_BIN_EXE_dynoscope");
    let analyze = analyze_line("throws", &out);
    let script = format!("trap '' XFSZ; ulimit -f 4; exec {program} {analyze}");

    let mut shell = Command::new("sh");
    let finished = run_command(shell.args(["-c", &script]).current_dir(fixture("")));

    assert_eq!(finished.status, Some(1));
    assert_mentions(&finished.err, &[&out, "free some space"]);
    assert!(entries(&out) == earlier, "the earlier output has changed");
    assert_nothing_beside_the_output(&scratch);
}

fn start_analysis(binary: &str, folder: &str) -> Child {
    command(&analyze_line(binary, folder))
        .stdout(Stdio::null())
        .spawn()
        .unwrap()
}

#[test]
fn kills_and_rival_runs_never_leave_a_mix() {
    let scratch = Scratch::new();
    let out = scratch.path("out");
    let started = Instant::now();
    let mut whole_outputs = Vec::new();
    for binary in ["flow", "throws"] {
        succeed(&analyze_line(binary, &out));
        whole_outputs.push(entries(&out));
    }
    let time_of_one_run = started.elapsed() / 2;

    // The kills go on to twice the time of a run, because two runs at once may take that long.
    for tenths in 0..20 {
        let mut victim = start_analysis("flow", &out);
        let mut rival = start_analysis("throws", &out);

        thread::sleep(time_of_one_run * tenths / 10);
        victim.kill().unwrap();
        victim.wait().unwrap();

        assert!(rival.wait().unwrap().success());
        assert!(
            whole_outputs.contains(&entries(&out)),
            "the output is a mix"
        );
    }

    // The next run clears away what the killed ones left.
    succeed(&analyze_line("flow", &out));
    assert_nothing_beside_the_output(&scratch);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);

    let finished = run_command(command("functions flow -p flow.fdata").stdout(writer));

    assert_eq!(finished.status, Some(0));
    assert_eq!(finished.err, "");
}

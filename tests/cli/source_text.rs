//! Source text is stored and quoted only from the user's project.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{Finished, Scratch, assert_mentions, command, run_command, run_tool};

const SECRET: &str = "walrus";

/// A home folder with a repository in it, and a binary that names `file` as its source.
struct Home {
    scratch: Scratch,
}

impl Home {
    fn with_binary_naming(file: &str) -> Self {
        let scratch = Scratch::new();
        scratch.write("project/.git/HEAD", "");
        scratch.write("project/build/profile", "0 [unknown] 0 1 main 0 0 100\n");
        let named = scratch.write(file, format!("{SECRET}\n"));
        let source = format!("#line 1 \"{named}\"\nint main(void) {{ return 0; }}\n");
        let source = scratch.write("app.c", source);
        let binary = scratch.path("project/build/app");
        run_tool("cc", &["-g", &source, "-o", &binary]);
        Self { scratch }
    }

    fn run(&self, folder: &str, line: &str) -> Finished {
        let build = self.scratch.path("project/build");
        let line = line.replace("INPUTS", &format!("{build}/app -p {build}/profile"));
        let mut command = command(&line);
        command
            .current_dir(self.scratch.path(folder))
            .env("HOME", self.scratch.root());
        let finished = run_command(&mut command);
        assert_eq!(finished.status, Some(0), "{line}: {}", finished.err);
        finished
    }

    /// Whether the text is shown, on which every command must agree.
    fn quotes(&self, folder: &str, flags: &str) -> bool {
        let lines = [
            format!("analyze INPUTS -o out {flags}"),
            format!("lines INPUTS {flags}"),
            format!("show INPUTS main {flags}"),
            "lines out".to_owned(),
            "show out main".to_owned(),
        ];
        let quoted = lines.map(|line| self.run(folder, &line).out.contains(SECRET));
        assert_eq!(quoted, [quoted[0]; 5]);

        for line in [&format!("analyze INPUTS -o out {flags}"), "report out"] {
            let announced = self.run(folder, line).out;
            assert_eq!(announced.contains("text of 1 source file"), quoted[0]);
        }
        quoted[0]
    }
}

#[test]
fn the_whole_repository_is_quoted_from_any_of_its_folders() {
    let home = Home::with_binary_naming("project/src/app.c");
    assert!(home.quotes("project/build", ""));
}

#[test]
fn outside_a_repository_the_working_folder_is_the_project() {
    let home = Home::with_binary_naming("project/src/app.c");
    fs::remove_dir_all(home.scratch.path("project/.git")).unwrap();

    assert!(home.quotes("project", ""));
    assert!(!home.quotes("project/build", ""));
}

#[test]
fn a_file_outside_is_left_out_until_its_folder_is_named() {
    let home = Home::with_binary_naming("private/token");

    assert!(!home.quotes("project", ""));
    for line in ["analyze INPUTS -o out", "lines out", "show INPUTS main"] {
        assert_mentions(&home.run("project", line).err, &["token", "--source"]);
    }
    assert!(home.quotes("project", "--source ../private"));
}

#[test]
fn the_home_folder_is_no_project_even_as_a_repository() {
    let home = Home::with_binary_naming("private/token");
    home.scratch.write(".git/HEAD", "");
    home.scratch.write("downloads/other", "");

    assert!(!home.quotes("", ""));
    assert!(!home.quotes("downloads", ""));
}

#[test]
fn no_link_or_parent_leads_out_of_the_project() {
    let home = Home::with_binary_naming("project/../token");
    assert!(!home.quotes("project", ""));

    let home = Home::with_binary_naming("project/app.c");
    let [link, token] = ["project/app.c", "token"].map(|name| home.scratch.path(name));
    fs::rename(&link, &token).unwrap();
    symlink(&token, &link).unwrap();
    assert!(!home.quotes("project", ""));
}

#[test]
fn the_settings_of_a_repository_are_no_source() {
    for file in ["project/.git/config", "project/.env"] {
        assert!(!Home::with_binary_naming(file).quotes("project", ""));
    }
}

#[test]
fn a_folder_without_text_is_not_announced_as_holding_any() {
    let home = Home::with_binary_naming("project/app.c");
    for flags in ["--no-source", "--tables source_lines"] {
        let finished = home.run("project", &format!("analyze INPUTS -o out {flags}"));
        assert!(!finished.out.contains("source file"), "{}", finished.out);
    }
}

//! The texts that put the flags into a shell, a compiler's wrapper, CMake and make.

use std::ffi::OsStr;
use std::path::Path;

use dynoscope_systems::binary::Compiler;

use super::super::flags::{BuildFlags, RUSTC_BOOTSTRAP};
use super::quoted;
use crate::render::{command_line, shell_word};

/// Reading it twice adds nothing more, since GNU ld refuses a script that it is given twice.
pub fn exports(variables: &[(&str, String)]) -> String {
    let mut script = "# Read this with `.` before a build that takes these variables, or copy the \
        flags into it.\n"
        .to_owned();
    for (name, added) in variables {
        let added = shell_word(added);
        if *name == RUSTC_BOOTSTRAP {
            script += &format!("export {name}={added}\n");
        } else {
            script += &format!(
                "case ${{{name}-}} in\n  \
                   *{added}*) ;;\n  \
                   *) export {name}=\"${{{name}:+${name} }}\"{added} ;;\n\
                 esac\n"
            );
        }
    }
    script
}

/// In place of [`exports`], for a path that no variable can hold.
pub fn refusal(flags: &BuildFlags) -> String {
    format!(
        "# To compile: {}\n\
         # To link: {}\n\
         echo 'A build would split the path of the profile. Run dynoscope optimize with -o and a \
         path without blanks or punctuation.' >&2\n\
         false\n",
        command_line(&flags.compile),
        command_line(&flags.link),
    )
}

/// Stands in for `name` on `$PATH`, and runs the next of that name.
pub fn path_wrapper(name: &OsStr, folder: &Path, compiler: Compiler, flags: &BuildFlags) -> String {
    let name = quoted(Path::new(name));
    let folder = quoted(folder);
    let run = match compiler {
        Compiler::Rustc => rustc_cases(&format!("{name} "), flags),
        _ => c_cases(&name, flags),
    };
    format!(
        "#!/bin/sh\n\
         # Runs the next compiler of this name on $PATH, with the profile.\n\
         set -f; IFS=:; others=\n\
         for folder in $PATH; do [ \"$folder\" -ef {folder} ] || others=${{others:+$others:}}$folder; done\n\
         PATH=$others; unset IFS\n\
         {run}"
    )
}

pub fn rustc_wrapper(flags: &BuildFlags, launcher: Option<&OsStr>) -> String {
    let launcher = launcher.map(|launcher| quoted(Path::new(launcher)) + " ");
    let run = rustc_cases(&launcher.unwrap_or_default(), flags);
    format!("#!/bin/sh\n# Gives the profile to each crate that cargo optimises.\n{run}")
}

fn c_cases(name: &str, flags: &BuildFlags) -> String {
    let compile = command_line(&flags.compile);
    let link = command_line(&flags.link);
    format!(
        "case \" $* \" in\n  \
           *\" -c \"* | *\" -S \"* | *\" -E \"* | *\" -r \"* | *\".order \"*) ;;\n  \
           *\" -o\"*) set -- \"$@\" {link} ;;\n\
         esac\n\
         exec {name} \"$@\" {compile}\n"
    )
}

fn rustc_cases(prefix: &str, flags: &BuildFlags) -> String {
    let all = command_line(&[&flags.compile[..], &flags.link].concat());
    format!(
        "case \" $* \" in\n  \
           *\" --print\"* | *profile-sample-use*) ;;\n  \
           *opt-level=[1-3sz]* | *\" -O \"*) export {RUSTC_BOOTSTRAP}=1; set -- \"$@\" {all} ;;\n\
         esac\n\
         exec {prefix}\"$@\"\n"
    )
}

/// Options of the folder are added to `CMAKE_C_FLAGS`, even where a project sets those itself.
pub fn cmake_module(flags: &BuildFlags) -> String {
    let options = |wrap: &str, flags: &[String]| -> String {
        let escaped = flags
            .iter()
            .map(|flag| flag.replace('>', "$<ANGLE-R>").replace(';', "$<SEMICOLON>"));
        escaped
            .map(|flag| format!("\n  [==[$<{wrap}:{flag}>]==]"))
            .collect()
    };
    // The link gets them all, since with LTO it compiles.
    format!(
        "# Adds the profile to the project that includes it.\n\
         include_guard(GLOBAL)\n\
         add_compile_options({})\n\
         add_link_options({}{})\n",
        options("$<COMPILE_LANGUAGE:C,CXX>", &flags.compile),
        options("1", &flags.compile),
        options("1", &flags.link),
    )
}

/// make reads it first, but adds a pattern's variables last. A recipe that hands `$(CC)` to another
/// make has already passed the flags on.
pub fn makefile(flags: &BuildFlags) -> String {
    let compile = flags.compile.join(" ");
    let link = flags.link.join(" ");
    format!(
        "# Adds the profile to the makefile that is read after it.\n\
         ifndef dynoscope_flags\n\
         dynoscope_flags = {compile}\n\
         dynoscope_order = $(if $(findstring .order,$(MAKEOVERRIDES)),,{link})\n\
         %: private override CC += $(dynoscope_flags) $(dynoscope_order)\n\
         %: private override CXX += $(dynoscope_flags) $(dynoscope_order)\n\
         %: private override CFLAGS += $(dynoscope_flags)\n\
         %: private override CXXFLAGS += $(dynoscope_flags)\n\
         endif\n"
    )
}

//! `merge` on folders of `.fdata` files. `tests/peers` compares it with merge-fdata.

use crate::support::{Scratch, read, refused, succeed};

#[test]
fn merge_keeps_headers_memory_lines_and_escapes() {
    let scratch = Scratch::new();
    let inputs = scratch.path("inputs");
    let sum = scratch.path("sum");
    scratch.write(
        "inputs/a",
        "boltedcollection\n\
         no_lbr cycles:u\n\
         1 odd\\ name\\\\ 2 3\n\
         4 f 1 4 table 8 5\n",
    );
    scratch.write(
        "inputs/deeper/b",
        "no_lbr cycles:u\n\
         boltedcollection\n\
         4 f 1 4 table 8 1\n\
         2 odd\\ name\\\\ 02 4\n",
    );

    succeed(&format!("merge {inputs} -o {sum}"));

    assert_eq!(
        read(&sum),
        "no_lbr cycles:u\n\
         boltedcollection\n\
         1 odd\\ name\\\\ 2 7\n\
         4 f 1 4 table 8 6\n"
    );
}

#[test]
fn many_files_merge_to_the_same_sum_on_any_number_of_cores() {
    const FILES: u32 = 10;

    let scratch = Scratch::new();
    let inputs = scratch.path("inputs");
    let sum = scratch.path("sum");
    // File `n` lists the functions from `f9` down to `f{n}`. Each calls `g` with one mispredict,
    // and with `n + 1` as its count.
    for file in 0..FILES {
        let count = file + 1;
        let lines: String = (file..FILES)
            .rev()
            .map(|function| format!("1 f{function} A 1 g 0 1 {count}\n"))
            .collect();
        scratch.write(&format!("inputs/{file}"), lines);
    }
    let mut expected = String::new();
    for function in 0..FILES {
        let files_with_function = function + 1;
        let mispredicts = files_with_function;
        let count: u32 = (1..=files_with_function).sum();
        expected += &format!("1 f{function} a 1 g 0 {mispredicts} {count}\n");
    }

    for jobs in [1, 2, 3, 16] {
        succeed(&format!("merge -j{jobs} {inputs} -o {sum}"));

        assert_eq!(read(&sum), expected, "-j{jobs}");
    }
}

#[test]
fn the_odd_file_out_is_named_on_any_number_of_cores() {
    const BRANCH_RECORDS: &str = "1 f 0 1 g 0 0 1\n";
    const PLAIN_SAMPLES: &str = "no_lbr\n1 f 0 1\n";

    let scratch = Scratch::new();
    let inputs = scratch.path("inputs");
    let sum = scratch.path("sum");
    scratch.write("inputs/a", BRANCH_RECORDS);
    scratch.write("inputs/b", BRANCH_RECORDS);
    scratch.write("inputs/c", PLAIN_SAMPLES);
    scratch.write("inputs/d", BRANCH_RECORDS);

    for jobs in [1, 2, 4] {
        refused(
            &format!("merge -j{jobs} {inputs} -o {sum}"),
            &[
                "inputs/c: its kind is plain samples",
                "inputs/a is branch records",
            ],
        );
    }
}

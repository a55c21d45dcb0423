//! Shortens call paths so that no two of those shown together look alike.
//!
//! A path keeps its last functions and, for each other path that ends in the same ones, the
//! function at which the two part. The rest are counted, which also tells depths of recursion apart:
//!
//! ```text
//! (2 more) > load > (1 more) > read > parse > next > getc
//! (2 more) > save > (1 more) > read > parse > next > getc
//! ```

use crate::render::ShortNames;

/// How many of a path's last functions are always shown.
const TAIL_LENGTH: usize = 4;

/// Each path has its functions from the root on.
pub(super) fn short_paths(paths: &[&[String]]) -> Vec<String> {
    let kept: Vec<Vec<Option<&str>>> = paths
        .iter()
        .map(|path| kept_functions(path, paths))
        .collect();
    let names = ShortNames::of(kept.iter().flatten().flatten().copied());
    let describe = |run: &[Option<&str>]| match run[0] {
        Some(function) => names.get(function).to_owned(),
        None => format!("({} more)", run.len()),
    };
    let join = |path: &Vec<Option<&str>>| {
        let runs = path.chunk_by(|left, right| left.is_none() && right.is_none());
        runs.map(describe).collect::<Vec<_>>().join(" > ")
    };
    kept.iter().map(join).collect()
}

fn kept_functions<'a>(path: &'a [String], all: &[&[String]]) -> Vec<Option<&'a str>> {
    let shared_end = |other: &&[String]| {
        let pairs = path.iter().rev().zip(other.iter().rev());
        pairs.take_while(|(own, other)| own == other).count()
    };
    let partings: Vec<usize> = all.iter().map(shared_end).collect();
    let keep = |(position, function): (usize, &'a String)| {
        let from_end = path.len() - 1 - position;
        (from_end < TAIL_LENGTH || partings.contains(&from_end)).then_some(function.as_str())
    };
    path.iter().enumerate().map(keep).collect()
}

#[cfg(test)]
mod tests {
    use super::short_paths;

    fn shortened<const N: usize>(paths: [&str; N]) -> Vec<String> {
        let paths = paths.map(|path| path.split(' ').map(str::to_owned).collect::<Vec<_>>());
        short_paths(&paths.each_ref().map(Vec::as_slice))
    }

    #[test]
    fn paths_that_end_alike_show_where_they_part() {
        let paths = [
            "s m load x a b c d",
            "s m save x a b c d",
            "s m x a b c e",
            "m e",
        ];
        let expected = [
            "(2 more) > load > (1 more) > a > b > c > d",
            "(2 more) > save > (1 more) > a > b > c > d",
            "(3 more) > a > b > c > e",
            "m > e",
        ];
        assert_eq!(shortened(paths), expected);
    }

    #[test]
    fn depths_of_recursion_are_told_apart() {
        let expected = [
            "m > (1 more) > r > r > r > r",
            "(1 more) > r > (1 more) > r > r > r > r",
        ];
        assert_eq!(shortened(["m r r r r r", "m r r r r r r"]), expected);
    }
}

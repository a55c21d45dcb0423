//! The view `code_lines`, from which other views take the file and line of an address.

use dynoscope_schemas::View;

use crate::core::Engine;

/// Every folder gets one of these forms, so that a view which joins it needs no further table. It
/// must be added before such a view.
pub fn add_view(engine: &mut Engine) {
    let forms: [(&[&str], &str); 3] = [
        (
            &["lines", "frames", "source_lines"],
            include_str!("own.sql"),
        ),
        (&["lines"], include_str!("innermost.sql")),
        (&["binaries"], include_str!("none.sql")),
    ];
    for (tables, sql) in forms {
        engine.add_view(View::new("code_lines", tables, sql));
    }
}

//! The `labels!` macro, for enums that appear as text.

/// Declares an enum whose variants appear as text in tables, with the conversions both ways.
///
/// A variant's doc comment is also its `description()`, which schemas and diagnostics print.
macro_rules! labels {
    (
        $(#[$meta:meta])*
        pub enum $name:ident {
            $($(#[doc = $doc:literal])+ $variant:ident = $label:literal,)+
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[doc = $doc])+ $variant,)+
        }

        impl $name {
            /// Every value, in declaration order.
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];

            /// The text that stands for this value in tables, JSON and flags.
            pub const fn label(self) -> &'static str {
                match self {
                    $(Self::$variant => $label,)+
                }
            }

            /// What the value means, in one sentence.
            pub fn description(self) -> &'static str {
                match self {
                    $(Self::$variant => concat!($($doc),+).trim_ascii(),)+
                }
            }

            /// The value with this label.
            pub fn from_label(label: &str) -> Option<Self> {
                match label {
                    $($label => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }

        impl $crate::row::Cell for $name {
            fn columns(name: &'static str, description: &'static str) -> Vec<$crate::row::Column> {
                <&str>::columns(name, description)
            }

            #[inline(always)]
            fn push(value: Option<&Self>, columns: &mut std::slice::IterMut<$crate::values::Values>) {
                <&str>::push(value.map(|value| value.label()).as_ref(), columns);
            }
        }

        impl $crate::read::ReadCell<'_> for $name {
            #[inline]
            fn read(cursor: &mut $crate::read::Cursor) -> $crate::read::Outcome<Option<Self>> {
                cursor.label(Self::from_label)
            }
        }
    };
}

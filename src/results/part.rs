//! The results of some of a folder's samples. The folder is read as a profile, and analysed again.

use std::path::Path;
use std::sync::Arc;

use dynoscope_schemas::tables::{SourceFileRow, SourceLineRow};
use dynoscope_systems::analysis::own_lines::StoredSources;
use dynoscope_systems::core::{Error, Result};
use dynoscope_systems::profile::SampleFilter;
use dynoscope_systems::run::{Request, Run, declared_tables};
use dynoscope_systems::tables::Wanted;

use super::sources::stored_text;
use super::{Question, Results};

impl Results {
    /// As [`Self::open`], if the filter is empty.
    pub fn open_part(path: &Path, filter: &SampleFilter, question: &Question) -> Result<Self> {
        if filter.is_empty() {
            return Self::open(path, question);
        }
        let whole = Self::open(path, &Question::new())?;
        let mut request = Request {
            profiles: vec![path.into()],
            ..Request::default()
        };
        request.options.filter = filter.clone();
        request.sources.stored = Some(Arc::new(whole.stored_sources()?));

        let run = Run::open(&request, &|_| {})?;
        if let Some(missing) = whole.binaries.iter().find(|binary| {
            let mut elsewhere = run.bound.missing.iter();
            elsewhere.any(|id| **id == *binary.id)
        }) {
            let cause = format_args!(
                "{} needs {}, which has changed or gone since",
                filter.flags(),
                missing.path
            );
            let remedy = format_args!(
                "put that build in DIR, and give `-p {} --sysroot DIR`; or query the table `samples`",
                path.display()
            );
            return Err(Error::in_file(path, cause, remedy));
        }

        let mut tables = question.tables.clone();
        if !question.is_complete {
            let declared = declared_tables(&[]).into_iter().map(|table| table.name);
            let is_asked = |name: &str| question.tables.iter().any(|wanted| wanted.table == name);
            tables.extend(
                declared
                    .filter(|name| whole.has_table(name) && !is_asked(name))
                    .map(Wanted::whole),
            );
        }
        let mut of_part = Question::new();
        of_part.tables = tables;
        of_part.plugins = question.plugins;
        let mut part = Self::of_run(run, &of_part)?;
        if part.binaries.is_empty() {
            let cause = format_args!("{} leaves no sample in any binary", filter.flags());
            return Err(Error::in_file(path, cause, "take a larger part"));
        }
        part.whole_folder = Some(path.to_owned());
        Ok(part)
    }

    fn stored_sources(&self) -> Result<StoredSources> {
        let mut sources = StoredSources::new();
        for (_, line) in self.all_if_there::<SourceLineRow>()? {
            if line.is_own && !sources.contains_key(line.file) {
                sources.insert(line.file.to_owned(), None);
            }
        }
        for (_, file) in self.all_if_there::<SourceFileRow>()? {
            sources.insert(file.file.to_owned(), Some(stored_text(&file)));
        }
        Ok(sources)
    }
}

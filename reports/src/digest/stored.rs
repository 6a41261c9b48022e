//! Everything on disk that can be compared.

use std::io::{BufReader, Write};
use std::path::Path;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use crate::digest::baseline::read_baseline;
use crate::digest::{Digest, Measured};
use crate::store::Folder;
use crate::{Error, History, Paths, Result, Run, batch, history, run};

pub(crate) const DIGESTS: &str = "digests.json.gz";

/// One model of a comparison.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub name: String,
    /// One for each time that it was measured, the oldest first.
    pub digests: Vec<Digest>,
    /// Why there are none; `None` if it is still pending.
    pub failure: Option<String>,
}

impl Subject {
    fn pending(name: String) -> Subject {
        Subject { name, ..Subject::default() }
    }

    pub fn is_pending(&self) -> bool {
        self.digests.is_empty() && self.failure.is_none()
    }
}

#[derive(Debug)]
pub enum Stored {
    Run(Subject),
    /// A batch or a baseline.
    Suite(Vec<Subject>),
    History(History),
}

impl Stored {
    /// `None` if the path is no result of opscope's, and so may be a model.
    pub fn open(path: &Path) -> Result<Option<Stored>> {
        let is = |format| Folder::holding(path, format);
        Ok(Some(if let Some(folder) = is(run::FORMAT) {
            let run = Run::open(&folder)?;
            let digests = vec![Digest::of(&run)?];
            Stored::Run(Subject { name: run.summary.model.name, digests, failure: None })
        } else if let Some(folder) = is(batch::FORMAT) {
            let folder = Folder::open(&folder, batch::FORMAT)?;
            let pending = batch::pending_jobs(&folder)?.into_iter().map(Subject::pending);
            Stored::Suite(unpack(&folder)?.into_iter().chain(pending).collect())
        } else if let Some(folder) = is(history::FORMAT) {
            Stored::History(History::open(&folder)?)
        } else if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")) {
            Stored::Suite(read_baseline(path)?)
        } else {
            return Ok(None);
        }))
    }
}

pub(crate) fn pack(subjects: &[Subject]) -> Result<(String, Vec<u8>)> {
    let (text, mut packer) =
        (serde_json::to_vec(subjects)?, GzEncoder::new(Vec::new(), Compression::fast()));
    let packed = packer.write_all(&text).and_then(|()| packer.finish());
    Ok((DIGESTS.into(), packed.map_err(Error::io(Path::new(DIGESTS)))?))
}

pub(crate) fn unpack(folder: &Folder) -> Result<Vec<Subject>> {
    let packed = folder.read(DIGESTS)?;
    let mut subjects: Vec<Subject> =
        serde_json::from_reader(BufReader::new(GzDecoder::new(&packed[..])))
            .map_err(|cause| Error::damaged(&folder.locate(DIGESTS), cause))?;
    if folder.version()? == 1 {
        let paths = Paths::here();
        for subject in &mut subjects {
            subject.failure = subject.failure.as_deref().map(|failure| paths.text(failure));
            subject.name = paths.path(&subject.name);
            let measured = subject.digests.iter_mut().filter_map(|digest| digest.measured.as_mut());
            measured.for_each(Measured::migrate);
        }
    }
    Ok(subjects)
}

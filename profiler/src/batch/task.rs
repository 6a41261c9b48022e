//! A case of a suite as the command line that measures it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use opscope_datasets::Case;
use opscope_reports::{Job, Paths};

use super::BatchSettings;
use super::stamp::{Hashes, of_text};
use crate::Budget;

const TIMEOUT: Duration = Duration::from_secs(600);

pub(super) struct Task {
    /// As it is before it has run.
    pub job: Job,
    /// The arguments of `opscope profile`, but for its limits and its folder; the model is last.
    pub arguments: Vec<OsString>,
    pub repeat: u32,
    pub timeout: Duration,
    pub max_memory: Option<u64>,
    /// What is measured and how, without any path.
    identity: String,
    /// Where the model's own files lie.
    folder: PathBuf,
}

impl Task {
    pub fn new(case: Case, settings: &BatchSettings, hashes: &mut Hashes) -> Task {
        let mut arguments = Vec::new();
        let mut flag = |name: &str, value: &dyn AsRef<OsStr>| {
            arguments.push(
                [OsStr::new("--"), name.as_ref(), "=".as_ref(), value.as_ref()]
                    .into_iter()
                    .collect(),
            );
        };
        let options = &case.options;
        options.module.iter().for_each(|number| flag("module", &number.to_string()));
        options.entry.iter().for_each(|entry| flag("entry", entry));
        let lists = [
            ("fetch", &options.fetch),
            ("freeze", &options.freeze),
            ("freeze-except", &options.freeze_except),
        ];
        for (name, values) in lists {
            values.iter().flatten().for_each(|value| flag(name, value));
        }
        case.values.iter().for_each(|values| flag("inputs", values));
        case.shapes.iter().for_each(|(name, shape)| flag("shape", &format!("{name}={shape}")));
        case.dims.iter().for_each(|(name, size)| flag("dim", &format!("{name}={size}")));
        let runtime =
            settings.runtime.map(|runtime| runtime.to_string()).or(options.runtime.clone());
        runtime.iter().for_each(|runtime| flag("runtime", runtime));
        settings
            .python
            .iter()
            .filter(|_| runtime.is_some())
            .for_each(|python| flag("python", python));
        options.seed.iter().for_each(|seed| flag("seed", &seed.to_string()));
        settings
            .threads
            .or(case.threads)
            .iter()
            .for_each(|threads| flag("threads", &threads.to_string()));
        match settings
            .budget
            .or(options.runs.map(|runs| Budget::Runs(runs.get())))
            .or(options.seconds.map(|s| Budget::Time(s.0)))
        {
            Some(Budget::Time(time)) => flag("seconds", &time.as_secs_f64().to_string()),
            Some(Budget::Runs(runs)) => flag("runs", &runs.to_string()),
            Some(Budget::Quick) => arguments.push("--quick".into()),
            None => {}
        }
        arguments
            .extend((options.skip_unsupported == Some(true)).then(|| "--skip-unsupported".into()));

        let files = [&case.path].into_iter().chain(case.inputs.iter().map(|(_, file)| file));
        let content = hashes.of_all(files.map(AsRef::as_ref));
        let names: Vec<_> = case.inputs.iter().map(|(name, _)| name).collect();
        let (program, isa) = (hashes.of(&settings.program), opscope_kernels::Isa::best().name());
        let mut identity = format!("{arguments:?} {names:?} {content:?} {program:?} {isa}");
        if let Some(target) = settings.target.as_ref().or(case.target.as_ref()) {
            identity += &hashes.of(target).unwrap_or_else(|| target.display().to_string());
            arguments.push(OsString::from_iter(["--target=".as_ref(), target.as_os_str()]));
        }
        for (name, file) in &case.inputs {
            let prefix = name.as_ref().map(|name| format!("{name}=")).unwrap_or_default();
            arguments.push(OsString::from_iter([
                "--inputs=".as_ref(),
                prefix.as_ref(),
                file.as_os_str(),
            ]));
        }
        arguments.extend(["--".into(), case.path.clone().into()]);
        let paths = Paths::here();
        Task {
            job: Job {
                name: paths.path(&case.name),
                model: paths.path(&case.model),
                sweep: case.sweep,
                content,
                ..Job::default()
            },
            identity,
            folder: case.path.parent().map(Path::to_owned).unwrap_or_default(),
            arguments,
            repeat: settings.repeat.or(options.repeat.map(|count| count.get().into())).unwrap_or(1),
            timeout: settings.timeout.or(options.timeout.map(|s| s.0)).unwrap_or(TIMEOUT),
            max_memory: settings.max_memory.or(options.max_memory.map(|size| size.0)),
        }
    }

    /// Sets the job's stamp. Only a run can tell which files a model names beside itself.
    pub fn stamp(&mut self, external_files: Vec<String>, hashes: &mut Hashes) {
        let files = external_files.iter().map(|file| hashes.of(&self.folder.join(file)));
        self.job.stamp = of_text(&format!("{} {:?}", self.identity, Vec::from_iter(files)));
        self.job.external_files = external_files;
    }
}

//! Sets the fused plan against production runtimes, on the cases of the large set.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use serde::Deserialize;
use serde_json::Value;

use crate::binary::{Choice, Opscope, target_folder};

/// Compare latency with ONNX Runtime, OpenVINO, LiteRT, XLA and TensorFlow, and print a Markdown table
#[derive(Args)]
#[command(after_help = "It needs the packages of datasets/export/requirements.txt. Converting \
    BERT-base to ONNX takes 12 GB of memory, once.")]
pub struct Arguments {
    /// The cases to compare [default: all]
    cases: Vec<String>,
    /// The folder of cases; the large set is exported there if it is missing [default: in target/]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "1,2")]
    threads: Vec<u16>,
    /// Print each class of ops' share of the time beside the peers' own profiles, on one thread
    #[arg(long)]
    shares: bool,
    #[arg(long, env = "PYTHON", value_name = "FILE", default_value = "python3")]
    python: PathBuf,
    #[command(flatten)]
    binary: Choice,
}

#[derive(Deserialize)]
struct Case {
    model: PathBuf,
    format: String,
    entry: Entry,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Entry {
    Function(String),
    Nodes(Vec<String>),
}

/// A runtime, and the flags that give it a case in a format that it reads.
struct Peer {
    runtime: &'static str,
    flags: Vec<OsString>,
}

/// The sides take turns, so that drift in the machine's speed meets both.
const TURNS: usize = 2;

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let opscope = arguments.binary.get()?;
    let folders = arguments.folders()?;
    match arguments.shares {
        true => println!("| Case | Peer | Class | As written | Fused | In the peer |"),
        false => println!("| Case | Threads | opscope, ms | Fastest peer, ms | Ratio |"),
    }
    println!("|{}", " --- |".repeat(if arguments.shares { 6 } else { 5 }));
    for folder in folders {
        let case: Case = serde_json::from_slice(&std::fs::read(folder.join("case.json"))?)?;
        let name = folder.file_name().unwrap_or_default().display().to_string();
        let mut peers = arguments.peers(&folder, &case)?;
        if arguments.shares {
            peers.iter().try_for_each(|peer| arguments.print_shares(&opscope, &name, peer))?;
            continue;
        }
        peers.retain(|peer| arguments.agrees(&opscope, peer));
        let scratch = tempfile::tempdir()?;
        let results = scratch.path().join("results.npz");
        if case.format == "onnx" {
            let mut run = opscope.command("run");
            run.args(case.flags(&folder)).arg("--outputs").arg(&results);
            answer(run)?;
        }
        for &threads in &arguments.threads {
            let (mut own, mut times) = (f64::INFINITY, Vec::new());
            for _ in 0..TURNS {
                for peer in &peers {
                    let bench = arguments.in_runtime(&opscope, "bench", peer);
                    times.push((median_ms(bench, threads)?, peer.runtime));
                }
                if case.format == "onnx" {
                    let mut bench = arguments.script("xtask/bench_openvino.py");
                    bench.arg(&folder).arg(&results);
                    match median_ms(bench, threads) {
                        Ok(ms) => times.push((ms, "openvino")),
                        Err(error) => eprintln!("openvino is left out: {error}"),
                    }
                }
                let mut bench = opscope.command("bench");
                bench.args(case.flags(&folder));
                own = own.min(median_ms(bench, threads)?);
            }
            let fastest = times.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
            let (best, peer) =
                fastest.with_context(|| format!("no peer gave the results of {name}"))?;
            println!("| {name} | {threads} | {own:.1} | {best:.1}, {peer} | {:.2} |", own / best);
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Case {
    fn flags(&self, folder: &Path) -> Vec<OsString> {
        let mut flags = with_inputs(folder.join(&self.model), folder.join("inputs.npz"));
        match &self.entry {
            Entry::Function(name) => flags.push(format!("--entry={name}").into()),
            Entry::Nodes(nodes) => {
                flags.extend(nodes.iter().map(|n| format!("--fetch={n}").into()))
            }
        }
        flags
    }
}

fn with_inputs(model: PathBuf, inputs: PathBuf) -> Vec<OsString> {
    vec![model.into(), "--inputs".into(), inputs.into()]
}

impl Arguments {
    fn script(&self, path: &str) -> Command {
        let mut command = Command::new(&self.python);
        command.arg("-B").arg(crate::root().join(path));
        command
    }

    fn folders(&self) -> Result<Vec<PathBuf>> {
        let data = self.data.clone().unwrap_or_else(|| target_folder().join("large"));
        if !data.exists() {
            let mut export = self.script("datasets/export/export_models.py");
            export.arg(&data).args(["--set", "large"]).stdout(std::io::stderr());
            ensure!(export.status()?.success(), "the large set could not be exported");
        }
        let mut folders: Vec<_> = self.cases.iter().map(|case| data.join(case)).collect();
        if folders.is_empty() {
            folders.extend(data.read_dir()?.flatten().map(|entry| entry.path()));
            folders.retain(|folder| folder.join("case.json").exists());
            folders.sort();
        }
        Ok(folders)
    }

    /// The runtime that reads the case, and those that do once it is converted.
    fn peers(&self, folder: &Path, case: &Case) -> Result<Vec<Peer>> {
        const ONNX: (&str, &str) = ("onnxruntime", "onnx");
        let (runtime, conversions) = match &*case.format {
            "graphdef" => ("tensorflow", &[ONNX, ("litert", "tflite")][..]),
            "tflite" => ("litert", &[ONNX][..]),
            "savedmodel" => ("tensorflow", &[][..]),
            "onnx" => ("onnxruntime", &[][..]),
            _ => ("xla", &[][..]),
        };
        let mut peers = vec![Peer { runtime, flags: case.flags(folder) }];
        for &(runtime, extension) in conversions {
            match self.converted(folder, case, extension)? {
                Some(model) => {
                    let inputs = model.with_added_extension("npz");
                    peers.push(Peer { runtime, flags: with_inputs(model, inputs) });
                }
                None => eprintln!("{} could not be converted for {runtime}", folder.display()),
            }
        }
        Ok(peers)
    }

    /// A conversion is kept for as long as the model does not change.
    fn converted(&self, folder: &Path, case: &Case, extension: &str) -> Result<Option<PathBuf>> {
        let kept = target_folder().join("converted");
        std::fs::create_dir_all(&kept)?;
        let target =
            kept.join(folder.file_name().unwrap_or_default()).with_added_extension(extension);
        let changed = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let mut script = self.script("xtask/convert_case.py");
        script.arg(folder).arg(&target).stdout(std::io::stderr());
        let is_kept = changed(&target) > changed(&folder.join(&case.model));
        Ok((is_kept || script.status()?.success()).then_some(target))
    }

    fn in_runtime(&self, opscope: &Opscope, subcommand: &str, peer: &Peer) -> Command {
        let mut command = opscope.command(subcommand);
        command.args(&peer.flags).args(["--runtime", peer.runtime, "--python"]).arg(&self.python);
        command.env("TF_ENABLE_ONEDNN_OPTS", "1");
        command
    }

    /// Whether a peer runs the case, and gives the results that opscope does.
    fn agrees(&self, opscope: &Opscope, peer: &Peer) -> bool {
        let compare = || {
            let (scratch, mut profile) =
                (tempfile::tempdir()?, self.in_runtime(opscope, "profile", peer));
            profile.args(["--quick", "--out"]).arg(scratch.path().join("run"));
            let notes = answer(profile)?["notes"].take();
            let mut notes = notes.as_array().into_iter().flatten();
            let differing = notes.find(|note| note["kind"] == "runtime_disagrees");
            differing.map_or(Ok(()), |note| Err(anyhow!("{}", note["message"])))
        };
        compare().inspect_err(|error| eprintln!("{} is left out: {error}", peer.runtime)).is_ok()
    }

    fn print_shares(&self, opscope: &Opscope, name: &str, peer: &Peer) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let (run, mut profile) =
            (scratch.path().join("run"), self.in_runtime(opscope, "profile", peer));
        profile.args(["--threads=1", "--out"]).arg(&run);
        answer(profile)?;
        let status =
            self.script("xtask/op_shares.py").arg(run).args([name, peer.runtime]).status()?;
        ensure!(status.success(), "the shares of {name} could not be computed");
        Ok(())
    }
}

fn median_ms(mut bench: Command, threads: u16) -> Result<f64> {
    bench.arg(format!("--threads={threads}"));
    answer(bench)?["median_ms"].as_f64().context("opscope gave no time")
}

fn answer(mut command: Command) -> Result<Value> {
    let output = command.arg("--json").stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(serde_json::from_slice(&output.stdout)?)
}

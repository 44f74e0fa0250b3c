//! `agent scan`

use std::{
    io::{self, Write},
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::{ERROR, render, scanned::Found, tell};
use crate::{
    alerts::Evaluator,
    cli::flags::Global,
    config::ReadSettings,
    extract::{self, Extractor, OPEN_RUN_LIMIT},
    model::{GapCause, Millis, Position, extend_hash, stable_hash},
    query::RunView,
    store::{self, LogFile, Store},
    sys::clock,
    tail::{self, Input},
};

/// With a database, what this much text holds is stored at once. That bounds memory, and a running daemon's wait.
const STORED_EVERY: u64 = 16 << 20;
/// A scan shorter than this shows no progress bar.
const BAR_FROM_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Options {
    /// Logs, plain or gzipped; - is standard input. With --db their runs are stored too
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print which rule took which line, in place of the runs
    #[arg(long)]
    explain: bool,
}

pub fn run(global: &Global, options: &Options) -> Result<u8> {
    let config = global.config()?;
    let store = global.db.as_deref().map(open_store).transpose()?;
    // A running daemon's config is the one that counts, and it finds the findings itself.
    let unattended = || store.as_ref().filter(|store| !store.is_daemon_running());
    unattended()
        .filter(|_| !config.causes.is_empty())
        .map(|store| store.set_causes(&config.causes, clock::now()))
        .transpose()?;
    let (sources, default) = (config.sources(&[])?, config.settings());
    let (mut out, mut code, mut found) = (render::stdout(), 0, Found::new(store.as_ref()));
    for path in &options.files {
        let absolute = std::path::absolute(path)
            .ok()
            .filter(|_| path != Path::new("-"))
            .unwrap_or_else(|| "(standard input)".into());
        let settings =
            sources.iter().find(|(glob, _)| glob.matches(&absolute)).map_or(&default, |(_, settings)| settings);
        let mut scan =
            FileScan { path, absolute: &absolute, explain: options.explain.then_some((&mut out, global.json)) };
        match scan.read(settings.clone(), &mut found) {
            Err(error) if error.is::<store::Error>() => return Err(error),
            Err(error) => {
                tell(format_args!("cannot read {path:?}: {error:#}"));
                code = ERROR;
            }
            Ok(()) => {}
        }
    }
    found.store()?;
    unattended().map(|store| Evaluator::new(config.expectations()).finish(store, clock::now())).transpose()?;
    store.iter().try_for_each(|store| store.checkpoint().map(drop))?;
    let (mut table, mut count) = (render::RunTable::new(), 0);
    for run in found.into_runs().take_while(|_| !options.explain) {
        let mut run = run?;
        run.diagnosis = run.symptoms().and_then(|it| it.match_own(&config.causes)).or(run.diagnosis.take());
        if global.json {
            render::json(&mut out, &RunView::of(&run))?;
        } else if !run.is_routine() {
            table.row(&mut out, &run)?;
        }
        count += 1;
    }
    if count == 0 && code == 0 && !global.json && !options.explain {
        tell("no runs found");
    }
    out.flush()?;
    Ok(code)
}

fn open_store(path: &Path) -> store::Result<Store> {
    match Store::open_to_write(path) {
        Err(store::Error::Older(_)) if !Store::is_held(path) => {
            Store::open_for_daemon(path, extract::REREADING)?;
            Store::open_to_write(path)
        }
        opened => opened,
    }
}

struct FileScan<'a, W> {
    path: &'a Path,
    absolute: &'a Path,
    explain: Option<(&'a mut W, bool)>,
}

impl<W: Write> FileScan<'_, W> {
    /// Whatever was read before an error is kept.
    fn read(&mut self, settings: ReadSettings, found: &mut Found<'_>) -> Result<()> {
        ensure!(!found.is_database(self.path), "it is the database");
        let mut input = match self.path {
            path if path == Path::new("-") => Input::from_pipe(io::stdin()),
            path if path.metadata()?.is_file() => Input::from_file(std::fs::File::open(path)?, path)?,
            path => Input::from_pipe(std::fs::File::open(path)?),
        };
        // The same file scanned again gets the same number, so its runs replace themselves.
        let mut head = [0; 256];
        let length = input.read_at(0, &mut head)?;
        let id = (extend_hash(stable_hash(self.absolute.as_os_str().as_encoded_bytes()), &head[..length]) >> 11) as i64;

        found.add_file(LogFile { id, path: self.absolute.to_owned() }, self.path);
        let metadata = input.metadata().ok();
        let modified = metadata.as_ref().and_then(|metadata| jiff::Timestamp::try_from(metadata.modified().ok()?).ok());
        let written_at = || modified.map_or_else(clock::now, jiff::Timestamp::as_millisecond);
        let size =
            metadata.as_ref().map(std::fs::Metadata::len).filter(|&size| size >= BAR_FROM_BYTES && !input.is_stream());
        let bar = size.filter(|_| self.explain.is_none()).map_or_else(ProgressBar::hidden, ProgressBar::new);
        bar.set_style(
            ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {eta}").expect("a fixed template"),
        );

        let mut extractor = Extractor::new(settings, &self.absolute.to_string_lossy());
        extractor.explanations = self.explain.as_ref().map(|_| Vec::new());
        let (mut end, mut stored_to, mut stored) = (Position::default(), 0, Ok(()));
        let result = tail::read_on(&mut input, &mut Default::default(), id, true, |lines, done| {
            extractor.feed(lines);
            end = lines.first;
            bar.set_position(done);
            if found.is_storing() && done - stored_to >= STORED_EVERY && !extractor.is_undecided() {
                found.add(extractor.take_changes(extractor.clock().unwrap_or(Millis::MAX).min(written_at())));
                (stored, stored_to) = (found.store(), done);
            }
            if stored.is_ok() && self.explain_lines(&mut extractor).is_ok() {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        });
        bar.finish_and_clear();
        stored?;
        extractor.finish(end);
        let _closed_pipe = self.explain_lines(&mut extractor);
        found.add(extractor.take_changes(written_at()));
        found.store_if_many()?;

        if let [first, rest @ ..] = &result?[..] {
            tell(format_args!(
                "{:?} line {first}: {} ({} in all)",
                self.path,
                GapCause::LongLine.explain(),
                rest.len() + 1
            ));
        }
        if extractor.take_dropped() > 0 {
            tell(format_args!(
                "{:?} has over {OPEN_RUN_LIMIT} runs open at once; the oldest may lack their ends",
                self.path
            ));
        }
        Ok(())
    }

    fn explain_lines(&mut self, extractor: &mut Extractor) -> io::Result<()> {
        let Some((out, json)) = &mut self.explain else { return Ok(()) };
        for taken in extractor.explanations.iter_mut().flat_map(std::mem::take) {
            let path = self.path.to_string_lossy();
            if *json {
                render::json(
                    out,
                    &serde_json::json!({"path": path, "line": taken.line, "rule": taken.rule, "text": taken.text}),
                )?;
            } else {
                let text = render::fit(&render::one_line(&taken.text), 160);
                writeln!(
                    out,
                    "{}:{:<5} {:<28} {text}",
                    render::one_line(&path),
                    taken.line,
                    render::one_line(&taken.rule)
                )?;
            }
        }
        Ok(())
    }
}

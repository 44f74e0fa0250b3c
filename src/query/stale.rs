//! Whether a run that succeeded read a table that had not been brought up to date.

use std::rc::Rc;

use super::Query;
use crate::{
    model::{MINUTE, Millis, PastRun, Run, State, Table, finding::FindingKind, median},
    store::{Job, Result},
};

/// The most tables of one run that are checked.
const READS_CHECKED: usize = 64;
/// A writer usually comes first if it did so before this many of the reader's last runs, and nearly all of them.
const FEWEST_TIMES: usize = 3;
const WRITERS_RUNS: u32 = 400;
const READERS_RUNS: u32 = 48;

impl Query<'_> {
    /// `earlier` are the runs of its own job, latest first.
    pub(super) fn stale_input(&self, run: &Run, earlier: &[PastRun]) -> Result<Option<String>> {
        let Some(start) = run.started_at.filter(|_| earlier.len() >= FEWEST_TIMES) else { return Ok(None) };
        let Some(own) = run.job.as_ref().and_then(|job| job.handle.as_ref()) else { return Ok(None) };
        for table in run.reads.iter().take(READS_CHECKED) {
            for writer in self.recurring_writers_of(table)?.iter() {
                if writer.id != *own
                    && let Some(lapse) = self.lapse(writer, table, start)?
                    && self.usually_comes_first(writer, &self.database.history(own, start, READERS_RUNS, self.now)?)?
                {
                    return Ok(Some(lapse));
                }
            }
        }
        Ok(None)
    }

    fn recurring_writers_of(&self, table: &Table) -> Result<Rc<[Job]>> {
        let (mut known, id) = (self.recurring_writers.borrow_mut(), table.id());
        if !known.contains_key(&id) {
            known.insert(
                id.clone(),
                self.database.writers_of(&id, true)?.into_iter().filter(|job| job.is_recurring).collect(),
            );
        }
        Ok(Rc::clone(&known[&id]))
    }

    /// How the writer let the table down, as things stood at `start`.
    fn lapse(&self, writer: &Job, table: &Table, start: Millis) -> Result<Option<String>> {
        let latest = self.current_run(writer, &table.id(), start)?;
        let retired_at = writer.timetable.as_ref().map_or(Millis::MAX, |it| it.due.retired_at);
        let missed = self.database.findings_of_job(&writer.id)?.iter().find_map(|record| {
            let due = record.finding.due().unwrap_or(Millis::MAX);
            let is_still_away = latest.as_ref().is_none_or(|run| run.started_at < due) && start < retired_at;
            (record.finding.kind == FindingKind::Missing && due <= start && is_still_away).then_some(due)
        });
        if let Some(due) = missed {
            if self.was_stood_in_for(writer, &table.id(), due, start)? {
                return Ok(None);
            }
            return Ok(Some(format!(
                "it read {}, whose writer {} ({}) had not started",
                table.name, writer.id, writer.name
            )));
        }
        let failed = latest.filter(|run| run.state.went_wrong() && start < retired_at);
        let Some(failed) = failed.map(|run| self.load(&run.id)).transpose()?.flatten() else { return Ok(None) };
        let was_repaired = self.rerun_of(&failed)?.is_some_and(|rerun| rerun.ended_at <= Some(start))
            || self.was_done_otherwise(&failed, &table.id(), start)?;
        let verb = if failed.state == State::Killed { "was killed" } else { "failed" };
        Ok((!was_repaired && failed.state != State::Succeeded)
            .then(|| format!("it read {}, whose writer {} ({}) {verb}", table.name, failed.label(), writer.name)))
    }

    /// Whether the writer has mostly succeeded in the two thirds of the reader's period before its runs.
    fn usually_comes_first(&self, writer: &Job, reader: &[PastRun]) -> Result<bool> {
        let Some(latest) = reader.first() else { return Ok(false) };
        let written = self.database.history(&writer.id, latest.started_at, WRITERS_RUNS, self.now)?;
        let ends: Vec<Millis> =
            written.iter().filter(|run| run.state == State::Succeeded).filter_map(|run| run.ended_at).collect();
        let known_from = written.last().map_or(Millis::MAX, |run| run.started_at);
        // A backfill is one start, however many runs follow each other in it.
        let is_one_start = |later: &PastRun, earlier: &PastRun| {
            earlier.ended_at.is_some_and(|end| later.started_at - end < (end - earlier.started_at).min(MINUTE))
        };
        let mut starts: Vec<Millis> =
            reader.chunk_by(is_one_start).filter_map(|runs| Some(runs.last()?.started_at)).collect();
        starts.retain(|&start| start > known_from);
        let Some(gap) = median(starts.windows(2).map(|pair| pair[0] - pair[1])) else { return Ok(false) };
        let times =
            starts.iter().filter(|&&start| ends.iter().any(|end| (start - gap * 2 / 3..=start).contains(end))).count();
        // A writer that runs far more often shows only its last few runs here.
        let fewest = if written.len() == WRITERS_RUNS as usize { 1 } else { FEWEST_TIMES };
        Ok(times >= fewest && 3 * times >= 2 * starts.len())
    }
}

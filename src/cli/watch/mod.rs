//! `agent watch`

pub mod screen;

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use anyhow::{Result, ensure};
use crossterm::{
    cursor::{Hide, MoveTo, Show},
    event::{self, Event, KeyCode, KeyModifiers},
    execute, queue,
    style::Print,
    terminal::{self, Clear, ClearType, DisableLineWrap, EnableLineWrap, EnterAlternateScreen, LeaveAlternateScreen},
};
use screen::Screen;

use super::render;
use crate::{
    cli::flags::{Global, Scope},
    model::{SECOND, Warning},
    query::{Depth, Query},
    store::{Database, Filter},
    sys::{
        clock,
        signals::{SignalKind, on_signals},
    },
};

#[derive(clap::Args)]
pub struct Options {
    /// Start with this filter
    filter: Option<String>,
    #[command(flatten)]
    scope: Scope,
}

/// Puts the terminal back when dropped.
struct FullScreen;

impl Drop for FullScreen {
    fn drop(&mut self) {
        let _gone =
            execute!(io::stdout(), EnableLineWrap, Show, LeaveAlternateScreen).and(terminal::disable_raw_mode());
    }
}

pub fn run(global: &Global, options: &Options) -> Result<u8> {
    ensure!(
        io::stdout().is_terminal() && !global.json,
        "watch needs a terminal; for a program, use `agent status --json`"
    );
    let mut database = options.scope.open(global)?;
    let look = |database: &dyn Database| {
        Query::new(database, clock::now())?.status(&Filter { hides_housekeeping: true, ..Filter::default() })
    };
    let (mut status, mut screen, mut next_look) = (look(&*database)?, Screen::default(), clock::steady() + SECOND);
    screen.filter = options.filter.clone().unwrap_or_default();
    on_signals(&[SignalKind::terminate(), SignalKind::hangup()], |_| {
        drop(FullScreen);
        std::process::exit(0);
    })?;
    terminal::enable_raw_mode()?;
    let _full_screen = FullScreen;
    execute!(io::stdout(), EnterAlternateScreen, Hide, DisableLineWrap)?;
    loop {
        if clock::steady() >= next_look {
            let started = clock::steady();
            match look(&*database) {
                Ok(newer) => status = newer,
                Err(error) => {
                    status.freshness.warnings =
                        vec![Warning { kind: "unreadable", host: None, evidence: format!("not updated: {error:#}") }];
                    database = options.scope.open(global).unwrap_or(database);
                }
            }
            next_look = clock::steady() + SECOND.max(10 * (clock::steady() - started));
        }
        let rows = screen.rows(&status.runs);
        let mut detail = rows.get(screen.place(&rows)).map(|&run| run.clone());
        let query = Query::as_of(&*database, status.freshness.clone());
        let _shown_by_the_next_look = detail.iter_mut().try_for_each(|run| query.assess(run, Depth::Full));
        let (width, height) = terminal::size()?;
        let mut out = render::stdout();
        for (line, row) in screen.draw(&status, detail.as_ref(), (width.into(), height.into())).iter().zip(0..) {
            queue!(out, MoveTo(0, row), Clear(ClearType::CurrentLine), Print(line))?;
        }
        out.flush()?;
        drop(out);
        if event::poll(Duration::from_secs(1))?
            && let Event::Key(key) = event::read()?
            && (key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL
                || !screen.press(key.code, &status.runs))
        {
            return Ok(0);
        }
    }
}

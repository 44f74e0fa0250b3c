//! The parts that every page is made of. Only their templates write markup, and those escape all text.

use std::{fmt::Display, sync::LazyLock};

use askama::{Template, filters::HtmlSafe};
use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    query::Freshness,
    show::{date_time, is_unsafe},
    sql::{Piece, Tone},
};

const STYLE: &str = include_str!("templates/page.css");
const SCRIPT: &str = include_str!("templates/live.js");

/// A page runs its one script and uses its one style sheet, both by their hashes, and loads nothing.
pub static CONTENT_POLICY: LazyLock<String> = LazyLock::new(|| {
    let [style, script] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(openssl::sha::sha256(text.as_bytes())));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'"
    )
});

/// Without the marks that reorder or hide text.
pub fn visible(text: impl ToString) -> String {
    let text = text.to_string();
    let is_hidden = |c: char| is_unsafe(c) && !c.is_ascii_whitespace();
    if text.contains(is_hidden) { text.replace(is_hidden, "\u{FFFD}") } else { text }
}

/// A word, a link, a state or a bar.
#[derive(Clone, Default, Template)]
#[template(path = "item.html", config = "src/web/askama.toml")]
pub struct Item {
    pub text: String,
    pub href: String,
    class: String,
    percent: Option<u32>,
}

impl HtmlSafe for Item {}

impl Item {
    pub fn text(text: impl ToString) -> Self {
        Self { text: visible(text), ..Self::default() }
    }

    /// A state or a kind of finding. It has a mark and a word besides its colour.
    pub fn badge(state: impl Display) -> Self {
        Self::text(&state).styled(&format!("badge {state}"))
    }

    /// Rounded down, so that a full bar means all of it.
    pub fn bar(progress: Option<f64>) -> Self {
        Self { percent: progress.map(|done| done as u32), ..Self::default() }
    }

    pub fn at(self, href: String) -> Self {
        Self { href, ..self }
    }

    pub fn styled(self, class: &str) -> Self {
        Self { class: class.to_owned(), ..self }
    }
}

pub struct Fact {
    label: &'static str,
    items: Vec<Item>,
}

#[derive(Default, Template)]
#[template(path = "facts.html", config = "src/web/askama.toml")]
pub struct Facts(Vec<Fact>);

impl HtmlSafe for Facts {}

impl Facts {
    /// Nothing is shown for what is not known.
    pub fn add(&mut self, label: &'static str, items: impl IntoIterator<Item = Item>) -> &mut Self {
        let items: Vec<Item> =
            items.into_iter().filter(|item| !item.text.is_empty() || item.percent.is_some()).collect();
        self.0.extend((!items.is_empty()).then_some(Fact { label, items }));
        self
    }

    pub fn text(&mut self, label: &'static str, text: Option<impl ToString>) -> &mut Self {
        self.add(label, text.map(Item::text))
    }
}

/// Something that needs attention, or the answer to a page's question.
#[derive(Default, Template)]
#[template(path = "card.html", config = "src/web/askama.toml")]
pub struct Card {
    pub tone: String,
    pub heading: Vec<Item>,
    pub words: String,
    pub facts: Facts,
}

pub struct Column {
    name: &'static str,
    class: &'static str,
}

#[derive(Template)]
#[template(path = "sheet.html", config = "src/web/askama.toml")]
pub struct Sheet {
    columns: Vec<Column>,
    rows: Vec<Vec<Item>>,
}

impl Sheet {
    /// A column's name may be followed by `:` and its classes: `number`, `wide` for the one that takes the room, or `extra` for one that a phone leaves out.
    pub fn new(columns: &[&'static str], rows: impl IntoIterator<Item = Vec<Item>>) -> Self {
        let column = |text: &&'static str| {
            text.split_once(':').map_or(Column { name: text, class: "" }, |(name, class)| Column { name, class })
        };
        Self { columns: columns.iter().map(column).collect(), rows: rows.into_iter().collect() }
    }
}

/// Links or words side by side.
#[derive(Template)]
#[template(source = r#"<p class="{{ class }}">{% for item in items %}{{ item }} {% endfor %}</p>"#, ext = "html")]
pub struct Row {
    pub class: &'static str,
    pub items: Vec<Item>,
}

impl Row {
    pub fn note(text: impl ToString) -> Self {
        Self { class: "note", items: vec![Item::text(text)] }
    }
}

#[derive(Template)]
#[template(path = "code.html", config = "src/web/askama.toml")]
pub struct Code<'a>(pub Vec<Piece<'a>>);

pub struct Field {
    pub name: &'static str,
    pub value: String,
    pub hint: &'static str,
    /// With any, it is a choice among them.
    pub choices: Vec<&'static str>,
}

#[derive(Template)]
#[template(path = "form.html", config = "src/web/askama.toml")]
pub struct Form {
    pub fields: Vec<Field>,
    pub button: &'static str,
}

#[derive(Default, Template)]
#[template(path = "page.html", config = "src/web/askama.toml")]
pub struct Page {
    title: String,
    pub badges: Vec<Item>,
    /// The path of its place in the menu.
    pub place: &'static str,
    /// It fetches itself again while it is open.
    pub is_live: bool,
    /// It is a file, or it is shown to somebody with no token.
    pub has_no_menu: bool,
    as_of: Option<String>,
    warnings: Vec<String>,
    /// What the templates above have written.
    markup: String,
}

#[derive(Template)]
#[template(source = "<h2 id=\"{{ self.0|lower }}\">{{ self.0 }}</h2>", ext = "html")]
struct Heading<'a>(&'a str);

impl Page {
    pub fn new(title: impl ToString, freshness: Option<&Freshness>) -> Self {
        Self {
            title: visible(title),
            as_of: freshness.and_then(|it| it.as_of).map(date_time),
            warnings: freshness.iter().flat_map(|it| it.warning_lines()).map(visible).collect(),
            ..Self::default()
        }
    }

    pub fn add(&mut self, block: impl Template) -> &mut Self {
        let _into_memory = block.render_into(&mut self.markup);
        self
    }

    pub fn heading(&mut self, text: &str) -> &mut Self {
        self.add(Heading(text))
    }

    pub fn code(&mut self, text: &str) -> &mut Self {
        self.add(Code(vec![Piece { text: &visible(text), tone: Tone::Plain }]))
    }
}

//! Progress on a terminal: a line for each write that ends, and a spinner for those that run.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::text::{headline, printable};
use crate::audit::report::ChangeReport;
use crate::model::Failure;
use crate::model::finding::list;
use crate::pass::Progress;

pub struct Terminal {
    spinner: ProgressBar,
    running: Mutex<Vec<String>>,
}

impl Default for Terminal {
    fn default() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
        let spinner = ProgressBar::new_spinner()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        Self {
            spinner,
            running: Mutex::default(),
        }
    }
}

impl Terminal {
    fn show(&self, message: &str) {
        self.spinner.set_message(printable(message));
        self.spinner.enable_steady_tick(Duration::from_millis(120));
    }

    fn update(&self, change: impl FnOnce(&mut Vec<String>)) {
        let mut running = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut running);
        self.show(&if running.is_empty() {
            "reading".to_owned()
        } else {
            format!("writing {}", list(&*running))
        });
    }
}

impl Progress for Terminal {
    fn started(&self, change: &ChangeReport) {
        self.update(|running| running.push(change.title.clone()));
    }

    fn ended(&self, change: &ChangeReport, failure: Option<&Failure>) {
        let outcome = failure.map_or("done", |failure| &failure.message);
        self.spinner
            .println(printable(&format!("{}: {outcome}", headline(change))));
        self.update(|running| running.retain(|title| *title != change.title));
    }

    fn waiting(&self, what: &str) {
        self.show(&format!("waiting for {what}"));
    }

    fn done(&self) {
        self.spinner.finish_and_clear();
    }
}

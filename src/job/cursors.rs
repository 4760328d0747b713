//! Keeps how far each topic has been read, in a note of the lake.

use std::collections::BTreeMap;

use ranlake_inbox::{Inbox, Inboxes};
use ranlake_lake::Draft;
use ranlake_ledger::{State, TopicCursor};

use super::load::LoadTask;

/// The key is the inbox's name and the topic, without the broker. So a cursor survives a move to
/// another broker, and is not used if the inbox's name is given to another topic.
type ByTopic = BTreeMap<String, TopicCursor>;

#[derive(Default)]
pub struct Cursors {
    /// Each topic's cursor before and after the portion that is being loaded.
    before: ByTopic,
    after: ByTopic,
}

fn key(inbox: &Inbox) -> String {
    format!("{}{}", inbox.name, inbox.url.path().trim_end_matches('/'))
}

impl Cursors {
    pub fn read(state: &State) -> Self {
        Self { before: state.notes.topics.clone(), after: ByTopic::new() }
    }

    pub fn for_inbox(&self, inbox: &Inbox) -> TopicCursor {
        self.before.get(&key(inbox)).cloned().unwrap_or_default()
    }

    pub fn move_to(&mut self, inbox: &Inbox, cursor: TopicCursor) {
        self.after.insert(key(inbox), cursor);
    }

    pub fn have_moved(&self) -> bool {
        self.after.iter().any(|(key, cursor)| self.before.get(key) != Some(cursor))
    }

    /// Stores the cursors, in the step that loads the last task of the portions. The deliveries of
    /// the tasks in `left` were not loaded, so the cursor will bring them again.
    pub fn store(&self, draft: &mut Draft, inboxes: &Inboxes, left: &[&LoadTask], now: i64) {
        let stored = &mut draft.state.notes.topics;
        for (own, cursor) in &self.after {
            let mut cursor = cursor.clone();
            stored
                .get(own)
                .filter(|theirs| self.before.get(own) != Some(theirs))
                .inspect(|theirs| cursor.merge(theirs));
            let left = left.iter().filter_map(|task| task.delivery());
            left.filter(|delivery| key(inboxes.for_delivery(delivery)) == *own)
                .for_each(|delivery| delivery.rewind(&mut cursor, now));
            stored.insert(own.clone(), cursor);
        }
    }
}

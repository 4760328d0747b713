//! Finds what is new in the inboxes, and loads it. An inbox that is down does not delay the others.

use std::collections::BTreeMap;

use ranlake_base::runtime::stop_if_asked;
use ranlake_base::{Error, Result};
use ranlake_inbox::{Delivery, Inbox, Inboxes, PassedOver};
use ranlake_lake::Health;

use super::cursors::Cursors;
use super::load::LoadTask;
use super::pending::PendingDeliveries;
use super::running::Job;

/// Says whether a delivery is to be loaded now.
pub(super) type IsReady<'a> = &'a mut dyn FnMut(&Delivery) -> bool;

/// How much of a topic is read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TopicExtent {
    OnePortion,
    ToTheEnd,
}

impl Job<'_> {
    /// Loads each delivery that is new or changed and that `is_ready`. Returns whether there was
    /// any.
    pub(super) fn load_new(
        &mut self,
        inboxes: &Inboxes,
        reach: TopicExtent,
        is_ready: IsReady,
    ) -> Result<bool> {
        let (mut unfinished, mut any) = (Vec::from_iter(inboxes.iter()), false);
        // A topic is read on only while its lag shrinks. Otherwise a topic that fills as fast as it
        // is read would keep the run going for ever.
        let mut last_lags = BTreeMap::new();
        while !unfinished.is_empty() {
            let (loaded, lags) = self.load_portion(inboxes, &unfinished, is_ready)?;
            any |= loaded;
            unfinished.retain(|inbox| {
                let lag = lags.get(&inbox.name).filter(|_| reach == TopicExtent::ToTheEnd);
                lag.is_some_and(|&lag| {
                    lag > 0 && last_lags.insert(&inbox.name, lag).is_none_or(|last| lag < last)
                })
            });
        }
        Ok(any)
    }

    /// Loads what is new in the `listed` inboxes, taking one portion of each topic. Returns whether
    /// there was anything, and how many records each topic has left, by inbox name.
    fn load_portion(
        &mut self,
        inboxes: &Inboxes,
        listed: &[&Inbox],
        is_ready: IsReady,
    ) -> Result<(bool, BTreeMap<String, u64>)> {
        let state = self.lake.head()?;
        let (mut pending, mut cursors) =
            (PendingDeliveries::new(self, &state)?, Cursors::read(&state));
        let (mut passed_over, mut lags) = (PassedOver::default(), BTreeMap::new());
        for &inbox in listed {
            let cursor = cursors.for_inbox(inbox);
            let portion = inbox.list(
                &self.spec.settings.source,
                &self.list_request(inboxes, &cursor),
                &mut passed_over,
                &mut |delivery| {
                    if delivery.is_from_a_topic() || is_ready(&delivery) {
                        pending.add(delivery)
                    }
                },
            );
            stop_if_asked()?;
            let health = Health {
                name: inbox.name.clone(),
                location: inbox.url.to_string(),
                ..Health::default()
            };
            let health =
                self.inbox_health.entry(inbox.name.clone()).insert_entry(health).into_mut();
            match portion {
                Ok(portion) => {
                    (health.last_success, health.lag) =
                        (Some((self.clock)()), portion.as_ref().map_or(0, |own| own.lag));
                    if let Some(portion) = portion {
                        lags.insert(inbox.name.clone(), portion.lag);
                        self.outages
                            .extend(portion.outage.map(|outage| (inbox.name.clone(), outage)));
                        cursors.move_to(inbox, portion.cursor);
                    }
                }
                Err(error @ (Error::TryAgain(_) | Error::Failed(_))) => {
                    _ = self.outages.insert(inbox.name.clone(), error)
                }
                Err(error) => return Err(error),
            }
        }
        self.summary.archives.ignored += passed_over.ignored.count();
        self.summary.ignored_patterns.merge(&passed_over.ignored);
        self.summary.unreadable.extend(passed_over.unreadable);

        let snapshot = self.lake.latest()?;
        snapshot.state.check_fit(self.spec)?;
        let tasks = pending.take_tasks(self, &snapshot)?;
        let any = !tasks.is_empty();
        let has_other_spec = snapshot.state.step > 0 && !snapshot.state.spec.is(self.spec);
        if !any && (cursors.have_moved() || has_other_spec) {
            // Store the cursors and the spec although nothing loads. Roll-ups and alerts are about
            // to follow this spec, and writers with an older spec must notice that.
            self.lake.write(|draft| {
                self.adopt_spec(draft).map(|()| cursors.store(draft, inboxes, &[], self.started))
            })?;
        }
        let left = self.load_all(inboxes, &snapshot.state, tasks, None, &cursors)?;
        for delivery in left.iter().filter_map(LoadTask::delivery) {
            self.inbox_health
                .entry(inboxes.for_delivery(delivery).name.clone())
                .or_default()
                .lag += 1;
        }
        pending.store_cache(self.lake, &left)?;
        let may_read_again =
            (any || !snapshot.state.notes.files_to_read.is_empty()) && self.outages.is_empty();
        Ok(((may_read_again && self.load_reinstated(inboxes)?) || any, lags))
    }

    /// Stores each inbox's lag, last success and error, for `status` to show.
    pub(super) fn store_inbox_health(&mut self) -> Result<()> {
        for (name, outage) in &self.outages {
            self.inbox_health
                .entry(name.clone())
                .and_modify(|health| health.error = Some(outage.to_string()));
        }
        if self.inbox_health.is_empty() {
            return Ok(());
        }
        Health::write_all(&Vec::from_iter(self.inbox_health.values().cloned()), &self.lake.storage)
    }

    /// Fails if any inbox was down. The error is `TryAgain` only if every outage may pass by
    /// itself.
    pub(super) fn check_outages(&self) -> Result<()> {
        let message =
            || self.outages.values().map(ToString::to_string).collect::<Vec<_>>().join("; ");
        match self.outages.values().find(|outage| !matches!(outage, Error::TryAgain(_))) {
            _ if self.outages.is_empty() => Ok(()),
            Some(_) => Err(Error::Failed(message())),
            None => Err(Error::TryAgain(message())),
        }
    }
}

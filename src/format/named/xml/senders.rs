//! Names the stations of a file. A station without a name of its own takes the name of the file's
//! sender. If several stations share that sender, each takes its label instead.

use foldhash::HashMap;

pub struct Senders {
    /// The station that the file's name gives.
    pub in_file_name: String,
    senders: HashMap<String, Sender>,
}

struct Sender {
    /// The name and label of the sender's first station.
    first: (String, String),
    is_shared: bool,
    /// Whether a station that has only a label was given the sender's name.
    named_a_station: bool,
}

impl Senders {
    pub fn new(in_file_name: String) -> Self {
        Self { in_file_name, senders: HashMap::default() }
    }

    pub fn station(&mut self, own: &str, label: &str, sender: &str) -> String {
        let identity = (own.into(), if own.is_empty() { label.into() } else { String::new() });
        let mut use_label = false;
        if !sender.is_empty() && (own, label) != ("", "") {
            let first =
                Sender { first: identity.clone(), is_shared: false, named_a_station: false };
            let known = self.senders.entry(sender.into()).or_insert(first);
            known.is_shared |= known.first != identity;
            known.named_a_station |= own.is_empty() && !known.is_shared;
            use_label = known.is_shared;
        }
        let better_label = if use_label { label } else { "" };
        first_non_empty(&[own, better_label, sender, label, &self.in_file_name]).into()
    }

    /// Whether a station took its sender's name before the sender turned out to be shared. Reading
    /// the file again, with the same `Senders`, then gives the right names.
    pub fn needs_second_pass(&self) -> bool {
        self.senders.values().any(|sender| sender.is_shared && sender.named_a_station)
    }
}

/// The first of `names` that is not empty.
pub fn first_non_empty<'a>(names: &[&'a str]) -> &'a str {
    names.iter().find(|name| !name.is_empty()).unwrap_or(&"")
}

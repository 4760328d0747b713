//! What a change of spec means for a lake.

use itertools::Itertools;
use ranlake_formula::CompiledSpec;
use ranlake_spec::{Field, Item, Layout};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChangeEffect {
    /// The next run makes the change, and old rows stay right.
    Widens,
    /// The change applies to new files at once, and to old files only through `reprocess`.
    Reprocess,
    /// A run refuses the new spec, with exit code 78.
    Refused,
}

type Changes = Vec<(ChangeEffect, String)>;

/// Lists the differences between two specs, each with its effect on a lake that `old` has written.
pub fn diff(old: &CompiledSpec, new: &CompiledSpec) -> Changes {
    let mut changes = Changes::new();
    let (before, after) = (&old.settings, &new.settings);
    for (changed, effect, message) in [
        (before.name != after.name, ChangeEffect::Refused, "the name changes; use a new lake"),
        (
            before.timezone != after.timezone,
            ChangeEffect::Refused,
            "the time zone changes; use a new lake",
        ),
        (
            before.source.identity != after.source.identity,
            ChangeEffect::Refused,
            "source.identity changes; use a new lake",
        ),
        (
            old.framing_hash != new.framing_hash,
            ChangeEffect::Reprocess,
            "the framing changes; the next run reads again only the archives from which it may get more files",
        ),
        (
            before.quality.out_of_range != after.quality.out_of_range,
            ChangeEffect::Reprocess,
            "quality.out_of_range changes",
        ),
        (
            old.unknown() != new.unknown(),
            ChangeEffect::Reprocess,
            "groups and counters that the rule tables lack are treated differently",
        ),
        (
            before.lake.keep.is_some_and(|old| after.lake.keep.is_none_or(|new| new.0 > old.0)),
            ChangeEffect::Reprocess,
            "lake.keep rises; days that have expired stay empty",
        ),
    ] {
        changes.extend(changed.then(|| (effect, message.into())));
    }
    for item in &new.items {
        match old.item(&item.name) {
            Ok(before) => diff_item(before, item, &mut changes),
            Err(_) => changes.push((
                ChangeEffect::Reprocess,
                format!("{}: a new table, which lacks the files loaded so far", item.name),
            )),
        }
        let checks = |spec: &CompiledSpec| {
            let checks = spec.checks_on(&item.name).iter();
            checks.map(|check| (check.sql.clone(), check.action)).collect_vec()
        };
        if old.item(&item.name).is_ok() && checks(old) != checks(new) {
            changes.push((ChangeEffect::Reprocess, format!("{}: its checks change", item.name)));
        }
    }
    let tables =
        ["measures", "kpis", "alerts", "kpi_alerts", "sleeping", "mutes", "stations", "objects"];
    let tables = tables.into_iter().filter_map(|table| {
        let (old, new) = (old.folder.table(table), new.folder.table(table));
        new.or(old).filter(|_| old != new).map(|(file, _)| file)
    });
    let keys = [
        ("`packs`", before.packs != after.packs),
        ("`names`", before.names.rules() != after.names.rules()),
        ("quality.suspect", before.quality.suspect != after.quality.suspect),
    ];
    for what in tables.chain(keys.into_iter().filter(|key| key.1).map(|key| key.0)) {
        let message = format!("{what} changes; the next run brings what depends on it up to date");
        changes.push((ChangeEffect::Widens, message));
    }
    for item in old.items.iter().filter(|item| new.item(&item.name).is_err()) {
        changes.push((
            ChangeEffect::Reprocess,
            format!("{}: no longer declared; its table stays", item.name),
        ));
    }
    changes
}

fn diff_item(old: &Item, new: &Item, changes: &mut Changes) {
    let mut note =
        |effect, message: String| changes.push((effect, format!("{}{message}", new.name)));
    let framing =
        |item: &Item| (item.id, item.sub_id, item.source.clone(), item.shape, item.interval);
    if framing(old) != framing(new) {
        note(ChangeEffect::Reprocess, ": its id, shape or interval changes".into());
    }
    if old.keep.is_some() && new.keep.is_none_or(|keep| Some(keep) > old.keep) {
        note(
            ChangeEffect::Reprocess,
            ": its keep may rise; days that have expired stay empty".into(),
        );
    }
    let is_new = |layout: &Layout| {
        let is_known = |version| old.layouts.iter().any(|own| own.versions.contains(version));
        !is_known(layout.versions.start()) || !is_known(layout.versions.end())
    };
    if new.layouts.iter().any(is_new) {
        note(
            ChangeEffect::Reprocess,
            ": a new version, whose records so far are in quarantine".into(),
        );
    }
    let rules = |field: &Field| (field.over_time.clone(), field.over_objects.clone());
    if new.fields.iter().any(|field| {
        old.fields.iter().any(|before| before.name == field.name && rules(before) != rules(field))
    }) {
        note(
            ChangeEffect::Widens,
            ": its roll-up rules change; the next run computes its roll-ups again".into(),
        );
    }
    let (before, after) = (old.columns(), new.columns());
    for column in &after {
        let name = &column.name;
        match before.iter().find(|stored| stored.name == *name) {
            None if reads_differently(old, new, name) => note(
                ChangeEffect::Reprocess,
                format!(".{name}: a new column, which lacks the files loaded so far"),
            ),
            None => note(ChangeEffect::Widens, format!(".{name}: a new column")),
            Some(stored) if !stored.has_type_of(column) => note(
                ChangeEffect::Refused,
                format!(
                    ".{name}: {} becomes {}; use reprocess --retype",
                    stored.type_name(),
                    column.type_name()
                ),
            ),
            Some(_) if reads_differently(old, new, name) => {
                note(ChangeEffect::Reprocess, format!(".{name}: it is read differently"))
            }
            Some(stored) if stored != column => {
                note(ChangeEffect::Widens, format!(".{name}: its description or unit changes"))
            }
            Some(_) => {}
        }
    }
    for column in
        before.iter().filter(|stored| after.iter().all(|column| column.name != stored.name))
    {
        note(
            ChangeEffect::Reprocess,
            format!(".{}: no longer read; its column stays", column.name),
        );
    }
}

/// Whether the field `name` has another place or meaning in any layout version that both `old` and
/// `new` describe.
fn reads_differently(old: &Item, new: &Item, name: &str) -> bool {
    let meaning = |field: &Field| Field {
        versions: Default::default(),
        unit: None,
        description: None,
        over_time: Default::default(),
        over_objects: Default::default(),
        ..field.clone()
    };
    let reading = |item: &Item, layout: &Layout| {
        let place = layout.places.iter().find(|place| item.fields[place.field].name == name);
        place.map(|place| (place.scalar, place.repeat, meaning(&item.fields[place.field])))
    };
    if old.layouts.is_empty() {
        let field = |item: &Item| item.fields.iter().find(|field| field.name == name).map(meaning);
        return field(old) != field(new);
    }
    (old.layouts.iter().cartesian_product(&new.layouts))
        .filter(|(a, b)| {
            a.versions.start() <= b.versions.end() && b.versions.start() <= a.versions.end()
        })
        .any(|(a, b)| reading(old, a) != reading(new, b))
}

//! Every KPI of every pack, against values that were worked out from the vendors' formulas without ranlake.

use std::collections::BTreeMap;

use crate::network::{Row, deliver, load, row, with_tables};
use crate::world::{World, assert_has};

/// One quarter of one cell. Each group is its name, its object and its values.
fn kpis_of(pack: &str, groups: &[(&str, &str, &str)]) -> BTreeMap<String, f64> {
    let world = with_tables(&[]);
    world.edit("spec/spec.toml", "[source]", &format!("packs = [\"{pack}\"]\n[source]"));
    let rows = groups.iter().map(|&(group, object, values)| Row {
        group: group.into(),
        object: object.into(),
        ..row("A", 1, 0, values)
    });
    load(&world, "a", &rows.collect::<Vec<_>>());
    let mut kpis: Vec<BTreeMap<String, serde_json::Value>> =
        serde_json::from_str(&world.ok("kpi --every day --format json").stdout).unwrap();
    world.ok(&format!("spec export {pack} pack"));
    kpis[0].retain(|name, _| !["ts", "coverage"].contains(&name.as_str()));
    assert_eq!(kpis[0].len() + 1, world.read("pack/kpis.csv").lines().count(), "{kpis:?}");
    kpis[0].iter().map(|(name, value)| (name.clone(), value.as_f64().unwrap_or(f64::NAN))).collect()
}

#[track_caller]
fn assert_close(found: &BTreeMap<String, f64>, radio: &str, expected: &[(&str, f64)]) {
    assert_eq!(found.len(), expected.len());
    for (name, value) in expected {
        let own = found[&format!("{radio}_{name}")];
        assert!((own - value).abs() < 1e-9 * value, "{name} is {own}, and should be {value}");
    }
}

#[test]
fn standard_lte() {
    // One counter has its sum beside a part, one has parts alone, and one is bare.
    let values = "RRC.ConnEstabSucc.sum=190 RRC.ConnEstabSucc.moData=100 RRC.ConnEstabAtt.moData=120 RRC.ConnEstabAtt.mtAccess=80
        ERAB.EstabInitSuccNbr=160 ERAB.EstabInitAttNbr.9=150 ERAB.EstabInitAttNbr.5=50 ERAB.EstabAddSuccNbr.sum=30 ERAB.EstabAddAttNbr.sum=40
        ERAB.RelActNbr.sum=4 ERAB.SessionTimeUE=7200 HO.OutSuccTarget.sum=49 HO.OutAttTarget.sum=50 DRB.IPVolDl.sum=60000 DRB.IPTimeDl.sum=2000
        DRB.PdcpSduBitrateDl.sum=16000 DRB.PdcpSduBitrateUl.sum=4000 RRU.PrbTotDl=35 RRC.ConnMean=12 RRU.CellUnavailableTime.sum=90";
    assert_close(
        &kpis_of("3gpp-lte", &[("Any", "EUtranCellFDD=1", values)]),
        "lte",
        &[
            ("rrc_setup_success", 95.0),
            ("bearer_setup_success", 80.0),
            ("added_bearer_success", 75.0),
            ("drops_per_hour", 2.0),
            ("drop_rate", 2.5),
            ("handover_success", 98.0),
            ("dl_user_throughput", 30.0),
            ("dl_volume", 1.8),
            ("ul_volume", 0.45),
            ("dl_prb_use", 35.0),
            ("mean_users", 12.0),
            ("availability", 90.0),
        ],
    );
}

#[test]
fn standard_nr() {
    let values = "RRC.ConnEstabSucc.a=90 RRC.ConnEstabSucc.b=90 RRC.ConnEstabAtt.a=100 RRC.ConnEstabAtt.b=100 QF.EstabSuccNbr.sum=35 QF.EstabAttNbr.sum=50
        QF.RelActNbr.sum=3 QF.SessionTimeUE=1800 MM.HoExeIntraSucc=10 MM.HoExeInterSucc=7 MM.HoExeIntraReq=11 MM.HoExeInterReq=9 DRB.UEThpDl=250000
        DRB.PdcpSduVolumeDL=24000 DRB.PdcpSduVolumeUL=4000 RRU.PrbUsedDl=91 RRU.PrbAvailDl=260 RRC.ConnMean=7 RRU.CellUnavailableTime=90";
    let groups = [("Any", "NRCellCU=1", values), ("Any", "EUtranCellFDD=1", "RRC.ConnMean=1000")];
    assert_close(
        &kpis_of("3gpp-nr", &groups),
        "nr",
        &[
            ("rrc_setup_success", 90.0),
            ("bearer_setup_success", 70.0),
            ("drops_per_hour", 6.0),
            ("handover_success", 85.0),
            ("dl_user_throughput", 250.0),
            ("dl_volume", 3.0),
            ("ul_volume", 0.5),
            ("dl_prb_use", 35.0),
            ("mean_users", 7.0),
            ("availability", 90.0),
        ],
    );
}

const ERICSSON_LTE: &str = "pmRrcConnEstabSucc=90 pmRrcConnEstabAtt=110 pmRrcConnEstabAttReatt=10 pmErabEstabSuccInit=88 pmErabEstabAttInit=100
    pmErabEstabSuccAdded=30 pmErabEstabAttAdded=55 pmErabEstabAttAddedHoOngoing=5 pmErabRelAbnormalEnbAct=3 pmErabRelAbnormalMmeAct=2
    pmSessionTimeUe=3600 pmErabRelAbnormalEnb=10 pmErabRelNormalEnb=150 pmErabRelMme=40 pmCellHoExeSuccLteIntraF=20 pmCellHoExeSuccLteInterF=4
    pmCellHoExeAttLteIntraF=20 pmCellHoExeAttLteInterF=5 pmPdcpVolDlDrb=4000000 pmPdcpVolDlDrbLastTTI=1000000 pmUeThpTimeDl=60000
    pmPdcpVolUlDrb=800000 pmPrbUsedDlDtch=300 pmPrbAvailDl=1200 pmRrcConnLevSum=3600 pmRrcConnLevSamp=180 pmCellDowntimeAuto=100 pmCellDowntimeMan=80";

#[test]
fn ericsson_lte() {
    let groups = [
        ("PM=1,PmGroup=EUtranCellFDD", "EUtranCellFDD=1", ERICSSON_LTE),
        ("EUtranCellTDD", "EUtranCellTDD=2", ERICSSON_LTE),
        // Half of a ratio must not count.
        ("EUtranCellTDD", "EUtranCellTDD=3", "pmErabEstabSuccInit=1000"),
    ];
    assert_close(
        &kpis_of("ericsson-lte", &groups),
        "lte",
        &[
            ("rrc_setup_success", 90.0),
            ("bearer_setup_success", 88.0),
            ("added_bearer_success", 60.0),
            ("drops_per_hour", 5.0),
            ("drop_rate", 2.5),
            ("handover_success", 96.0),
            ("dl_user_throughput", 50.0),
            ("dl_volume", 1.0),
            ("ul_volume", 0.2),
            ("dl_prb_use", 25.0),
            ("mean_users", 40.0),
            ("availability", 80.0),
        ],
    );
}

#[test]
fn ericsson_nr() {
    let central = "pmRrcConnEstabSucc=45 pmRrcConnEstabAtt=52 pmRrcConnEstabAttReatt=2 pmDrbEstabSucc5qi=2,1,8,9,30 pmDrbEstabAtt5qi=2,1,10,9,30
        pmDrbRelAbnormalGnbAct5qi=1,9,3 pmDrbRelAbnormalAmfAct5qi=0 pmSessionTimeDrb5qi=2,5,400,9,5000 pmHoExeSuccOutIntraGnb=5 pmHoExeSuccOutInterGnb=3
        pmHoExeAttOutIntraGnb=6 pmHoExeAttOutInterGnb=4 pmRrcConnLevelSumSa=360 pmRrcConnLevelSumEnDc=720 pmRrcConnLevelSamp=180
        pmCellDowntimeAuto=0 pmCellDowntimeMan=0";
    let distributed = "pmMacVolDlDrb=50000000 pmMacTimeDlDrb=16000 pmMacVolDl=2500000000 pmMacVolUl=100000000 pmMacRBSymUsedPdschTypeA=30
        pmMacRBSymAvailDl=200 pmCellDowntimeAuto=0 pmCellDowntimeMan=450";
    let groups = [
        ("PM=1,PmGroup=NRCellCU_GNBCUCP", "NRCellCU=1", central),
        ("PM=1,PmGroup=NRCellDU_GNBDU", "NRCellDU=1", distributed),
    ];
    assert_close(
        &kpis_of("ericsson-nr", &groups),
        "nr",
        &[
            ("rrc_setup_success", 90.0),
            ("bearer_setup_success", 95.0),
            ("drops_per_hour", 2.0),
            ("handover_success", 80.0),
            ("dl_user_throughput", 200.0),
            ("dl_volume", 2.5),
            ("ul_volume", 0.1),
            ("dl_prb_use", 15.0),
            ("mean_users", 6.0),
            ("availability", 50.0),
        ],
    );
}

#[test]
fn init_writes_a_spec_whose_kpis_a_user_may_replace() {
    let world = World::new(&[]);
    assert_has(&world.exits(2, "init spec").stderr, &["no 3GPP XML"]);
    deliver(&world, "a", &[Row { group: "EUtranCellFDD".into(), ..row("A", 1, 0, ERICSSON_LTE) }]);
    world.edit("inbox/a/a0.xml", "00:15:00Z", "09:15:00+09:00");
    assert_has(
        &world.ok("init spec").stdout,
        &["Etc/GMT-9", "lte_cell_down", "ranlake run --spec spec --inbox inbox --lake lake"],
    );
    assert_has(&world.read("spec/spec.toml"), &[r#"packs = ["ericsson-lte"]"#]);
    world.write("spec/kpis.csv", "kpi,expression,better\nlte_drop_rate,lte_drops,low\n");
    assert_eq!(world.ok("run").stderr, "");
    assert_has(&world.ok("kpi --kpi lte_drop_rate --format csv").stdout, &["+09:00,5.0,"]);
    assert_has(&world.exits(2, "init spec --timezone Asia/Tokyo").stderr, &["exists"]);
}

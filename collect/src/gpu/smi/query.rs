//! `nvidia-smi --query-gpu` and `--query-compute-apps`, with `--format=csv`.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use jiff::civil::DateTime;
use poolproof_evidence::syntax::wording::{counted, quoted};
use poolproof_evidence::{
    Devices, Gpu, GpuId, GpuSamples, GpuUse, Process, Processes, Sample, Samples, Setting, Vendor,
};

use super::table::{Row, Table};
use super::{FORMAT, FULL_REPORT, values};
use crate::gpu::this_node;
use crate::lines;
use crate::reader::{Context, ReadError, Reader, Reading};

pub(in crate::gpu) const READER: Reader =
    Reader { format: FORMAT, source: "nvidia-smi --query-gpu=... --format=csv", recognises, read };

const LOG: &str =
    "nvidia-smi --query-gpu=timestamp,uuid,utilization.gpu,memory.used --format=csv -l 30";
const APPS: &str =
    "nvidia-smi --query-compute-apps=timestamp,gpu_uuid,pid,process_name,used_memory --format=csv";

const UUID: &[&str] = &["uuid", "gpu_uuid"];
const TIME: &[&str] = &["timestamp"];
const SLOT: &[&str] = &["index", "pci.bus_id"];
const DRIVER: &[&str] = values::DRIVER_VERSION;
const UTILIZATION: &[&str] = &["utilization.gpu"];
const PID: &[&str] = &["pid"];
const PROCESS_NAME: &[&str] = &["process_name", "name"];

fn recognises(text: &str) -> bool {
    let is_uuid = |cell: &String| cell.len() == 40 && cell.starts_with("GPU-");
    Table::of(lines::head(text))
        .is_some_and(|t| has_header(&t) || t.header.cells.iter().any(is_uuid))
}

fn has_header(table: &Table<'_>) -> bool {
    const TELLING: [&str; 9] = [
        "driver_version",
        "gpu_uuid",
        "memory.total",
        "memory.used",
        "pci.bus_id",
        "process_name",
        "used_gpu_memory",
        "utilization.gpu",
        "uuid",
    ];
    let is_name = |name: &String| name.chars().all(|c| c.is_alphanumeric() || "._".contains(c));
    table.column(&TELLING).is_some() && table.columns.first().is_some_and(is_name)
}

fn read(text: &str, context: &mut Context<'_>) -> Result<Vec<Reading>, ReadError> {
    let Some(table) = Table::of(text).filter(has_header) else {
        let hint = format!("leave out `noheader`, as in `{LOG}`");
        return Err(lines::foreign(text, "a header of nvidia-smi's CSV").with_hint(hint));
    };
    let of_processes = table.column(PID).is_some();
    let by_slot = table.column(SLOT).and(table.column(DRIVER)).is_some()
        && !of_processes
        && !repeats_a_gpu(&table);
    if table.column(UUID).is_none() && !by_slot {
        let hint = if of_processes {
            lines::capture(APPS)
        } else {
            format!("add `uuid` to `--query-gpu`, as in `{LOG}`")
        };
        let message = "there is no `uuid` column, and an index does not identify a GPU";
        return Err(table.header.line.error(message).with_hint(hint));
    }
    let reading = if of_processes {
        processes(&table, context)
    } else if table.column(DRIVER).is_none() || repeats_a_gpu(&table) {
        samples(&table, context)
    } else {
        devices(&table, context)
    };
    Ok(vec![reading?])
}

fn repeats_a_gpu(table: &Table<'_>) -> bool {
    let mut seen = BTreeSet::new();
    table.rows().any(|row| {
        table
            .cell(&row, UUID)
            .or(table.cell(&row, SLOT))
            .is_some_and(|id| !seen.insert(id.to_owned()))
    })
}

/// The row's GPU, after checking that the row is complete.
fn gpu_of(table: &Table<'_>, row: &Row<'_>, context: &mut Context<'_>) -> Result<GpuId, ReadError> {
    if row.cells.len() != table.columns.len() {
        let (found, wanted) = (counted(row.cells.len(), "cell"), table.columns.len());
        let message = format!("{} has {found}, not {wanted}", quoted(row.line.text));
        return Err(row.line.error(message));
    }
    if let (None, Some(slot)) = (table.column(UUID), table.cell(row, SLOT)) {
        context.note(
            "with no `uuid` column, GPUs are named by their slot, so a swapped one would go unseen",
        );
        return GpuId::of_slot(context.nodes.first(), slot).map_err(|why| row.line.error(why));
    }
    match table.cell(row, UUID).unwrap_or_default() {
        id if id.starts_with("GPU-") => row.line.parse(id),
        other => Err(row.line.error(format!("{} is not a GPU's UUID", quoted(other)))),
    }
}

fn time_of(
    table: &Table<'_>,
    row: &Row<'_>,
    context: &mut Context<'_>,
) -> Result<Option<Timestamp>, ReadError> {
    let Some(cell) = table.cell(row, TIME) else { return Ok(None) };
    let time =
        DateTime::strptime("%Y-%m-%d %H:%M:%S%.f", cell.replace('/', "-")).map_err(|_| {
            row.line
                .error(format!("{} is not a time like `2026/07/14 09:00:44.742`", quoted(cell)))
                .with_hint("import the file as nvidia-smi wrote it: spreadsheets rewrite times")
        })?;
    context.local_time(time).map(Some)
}

fn no_rows(table: &Table<'_>) -> ReadError {
    let error = table.header.line.error("no complete row follows the header");
    error.with_hint("check that `nvidia-smi -L` lists the GPUs, and let the query finish")
}

fn devices(table: &Table<'_>, context: &mut Context<'_>) -> Result<Reading, ReadError> {
    let first = table.rows().next().ok_or_else(|| no_rows(table))?;
    let mut gpus = Vec::new();
    for row in table.rows() {
        let uuid = gpu_of(table, &row, context)?;
        if table.cell(&row, DRIVER) != table.cell(&first, DRIVER) {
            let error = row.line.error("the driver's version differs from that in the first row");
            return Err(error.with_hint("import one whole query of one node at a time"));
        }
        let cell = |name| table.cell(&row, &[name]);
        let mig = values::mode(cell("mig.mode.current"), cell("mig.mode.pending"));
        let flags = ["reset_status.reset_required", "reset_status.drain_and_reset_recommended"];
        let stuck = row.cells.iter().any(|cell| values::asks_for_reset(cell)).then_some(true);
        gpus.push(Gpu {
            model: cell("name").and_then(values::name),
            pci_address: cell("pci.bus_id").and_then(|id| id.parse().ok()),
            vbios: cell("vbios_version").and_then(values::name),
            memory_mib: cell("memory.total").and_then(values::mib),
            mig,
            ecc: values::mode(cell("ecc.mode.current"), cell("ecc.mode.pending")),
            reset_required: stuck
                .or(values::reset_required(cell("gpu_recovery_action"), flags.map(cell))),
            mig_devices: mig.filter(|mig| mig.current != Setting::Enabled).map(|_| Vec::new()),
            ..Gpu::unknown(uuid)
        });
    }
    let devices = Devices {
        vendor: Vendor::Nvidia,
        driver_version: table.cell(&first, DRIVER).and_then(values::version),
        attached: table.cell(&first, &["count"]).and_then(values::number),
        gpus,
    };
    Ok(this_node(time_of(table, &first, context)?, devices))
}

fn samples(table: &Table<'_>, context: &mut Context<'_>) -> Result<Reading, ReadError> {
    let incomplete = || {
        let hint = format!("import `{FULL_REPORT}` for the devices, or `{LOG}` for samples");
        let message = "the table is neither one query with `driver_version` nor a log with \
                       `timestamp` and `utilization.gpu`";
        table.header.line.error(message).with_hint(hint)
    };
    table.column(UTILIZATION).and(table.column(TIME)).ok_or_else(incomplete)?;
    let mut gpus: BTreeMap<GpuId, Vec<Sample>> = BTreeMap::new();
    for row in table.rows() {
        let uuid = gpu_of(table, &row, context);
        // A stopped logger can truncate its last line anywhere, even inside a number.
        let has_unit = row.line.text.trim_end_matches('"').ends_with(['%', 'B']);
        let whole = row.line.ended || (has_unit && uuid.is_ok());
        if !whole {
            context.note("the last line has no line end and may be cut short, so it is left out");
            continue;
        }
        gpus.entry(uuid?).or_default().push(Sample {
            at: time_of(table, &row, context)?.ok_or_else(incomplete)?,
            utilization_percent: table.cell(&row, UTILIZATION).and_then(values::percent),
            used_mib: table.cell(&row, &["memory.used"]).and_then(values::mib),
        });
    }
    let last = gpus.values().flatten().map(|sample| sample.at).max();
    let last = last.ok_or_else(|| no_rows(table))?;
    let in_order = |(uuid, mut samples): (GpuId, Vec<Sample>)| {
        samples.sort_by_key(|sample| sample.at);
        GpuSamples { uuid, samples }
    };
    Ok(this_node(
        Some(last),
        Samples { gpus: gpus.into_iter().map(in_order).collect(), driver_loaded_at: None },
    ))
}

fn processes(table: &Table<'_>, context: &mut Context<'_>) -> Result<Reading, ReadError> {
    if !table.header.line.ended {
        let error = table.header.line.error("the header has no line end, so rows may be cut off");
        return Err(error.with_hint(lines::capture(APPS)));
    }
    let mut observed_at = None;
    let mut gpus: BTreeMap<GpuId, Vec<Process>> = BTreeMap::new();
    for mut row in table.rows() {
        if let Some(name) = table.column(PROCESS_NAME) {
            table.rejoin(&mut row, name);
        }
        let uuid = gpu_of(table, &row, context)?;
        let pid = table.cell(&row, PID).unwrap_or_default();
        let bad_pid = || row.line.error(format!("{} is not a process id", quoted(pid)));
        gpus.entry(uuid).or_default().push(Process {
            pid: values::number(pid).ok_or_else(bad_pid)?,
            name: table.cell(&row, PROCESS_NAME).and_then(values::name),
            gpu_instance: None,
            used_mib: table.cell(&row, &["used_gpu_memory", "used_memory"]).and_then(values::mib),
        });
        observed_at = observed_at.into_iter().chain(time_of(table, &row, context)?).min();
    }
    let gpu_use = |(uuid, processes)| GpuUse {
        uuid,
        used_mib: None,
        instances: Vec::new(),
        processes: Some(processes),
    };
    let gpus = gpus.into_iter().map(gpu_use).collect();
    Ok(this_node(observed_at, Processes { partial: true, gpus }))
}

//! Where a file itself says that an op runs.

use opscope_ir::Op;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) enum Stated {
    #[default]
    Nowhere,
    Device(String),
    /// On the host, though it is inside a cluster that is compiled.
    Outside,
}

impl Stated {
    /// `around` is what is stated for the op that holds this one.
    pub fn of(op: &Op, around: Option<&Stated>) -> Stated {
        let text = |name| op.attributes.str(name).filter(|text| !text.is_empty());
        let cluster = text("_tpu_replicate").or(text("_replication_info"));
        let compiler = text("_xla_compile_device_type").or(cluster.map(|_| "TPU"));
        let is_cluster = matches!(&*op.name, "tf_device.cluster" | "tf_device.cluster_func");
        if text("_xla_outside_compilation").is_some() || around == Some(&Stated::Outside) {
            return Stated::Outside;
        }
        let compiled = compiler.map(|device| format!("XLA on {device}"));
        let device = text("device").map(String::from);
        let own = compiled.or(device).or(is_cluster.then(|| "a device cluster".into()));
        own.map(Stated::Device).or(around.cloned()).unwrap_or_default()
    }

    pub fn device(&self) -> Option<&str> {
        match self {
            Stated::Device(name) => Some(name),
            _ => None,
        }
    }

    pub fn is_accelerator(&self) -> bool {
        self.device().is_some_and(|name| {
            let name = name.to_uppercase();
            name.contains("XLA") || !(name.contains("CPU") || name.contains("HOST"))
        })
    }

    /// Why the op stays on the host.
    pub fn reason(&self) -> String {
        match self {
            Stated::Nowhere => "the file gives it no device".into(),
            Stated::Device(name) => format!("the file places it on {name}"),
            Stated::Outside => "the file marks it for outside compilation".into(),
        }
    }
}

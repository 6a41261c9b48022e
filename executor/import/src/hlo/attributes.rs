//! Gives an instruction's attributes the names and forms that its StableHLO twin has.

use opscope_ir::{Attribute, Attributes, DType};

use super::cursor::Cursor;
use crate::{Result, mlir};

/// Attributes that are fields of the twin's dimension numbers, with their names there.
const DIMENSION_NUMBERS: &[(&str, &str)] = &[
    ("lhs_batch_dims", "lhs_batching_dimensions"),
    ("rhs_batch_dims", "rhs_batching_dimensions"),
    ("lhs_contracting_dims", "lhs_contracting_dimensions"),
    ("rhs_contracting_dims", "rhs_contracting_dimensions"),
    ("lhs_ragged_dims", "lhs_ragged_dimensions"),
    ("rhs_group_dims", "rhs_group_dimensions"),
];

/// The attribute in which an op has its dimension numbers.
fn numbers_name(opcode: &str) -> Option<&'static str> {
    match opcode {
        "dot" => Some("dot_dimension_numbers"),
        "ragged-dot" => Some("ragged_dot_dimension_numbers"),
        "convolution" | "gather" => Some("dimension_numbers"),
        "scatter" => Some("scatter_dimension_numbers"),
        _ => None,
    }
}

/// The attributes of one instruction, as they are read.
pub(super) struct Translation<'a> {
    pub opcode: &'a str,
    attributes: Vec<(String, Attribute)>,
    numbers: Vec<(String, Attribute)>,
}

impl<'a> Translation<'a> {
    pub fn new(opcode: &'a str) -> Translation<'a> {
        Translation { opcode, attributes: Vec::new(), numbers: Vec::new() }
    }

    pub fn finish(self) -> Attributes {
        let mut attributes = Attributes::from_iter(self.attributes);
        let numbers = Attribute::Dictionary(self.numbers.into_iter().collect());
        attributes.extend(numbers_name(self.opcode).map(|name| (name, numbers)));
        attributes
    }

    pub fn set(&mut self, name: &str, value: Attribute) {
        self.attributes.push((name.into(), value));
    }

    /// Reads the value of `key`.
    pub fn read(&mut self, cursor: &mut Cursor, key: &str) -> Result<()> {
        let (name, value) = match key {
            "dimensions" => return self.dimensions(cursor),
            "window" => return self.window(cursor),
            "dim_labels" => return self.labels(cursor),
            "slice" => return self.slice(cursor),
            "padding" => {
                let names = ["edge_padding_low", "edge_padding_high", "interior_padding"];
                return self.columns(cursor, names, 0, paddings);
            }
            "dynamic_slice_sizes" | "slice_sizes" => ("slice_sizes", integers(cursor)?),
            "fft_length" => (key, integers(cursor)?),
            "direction" => ("comparison_direction", Attribute::string(cursor.value()?)),
            "type" => ("compare_type", Attribute::string(cursor.value()?)),
            "algorithm" if self.opcode != "dot" => ("rng_algorithm", random_case(cursor)?),
            "distribution" => ("rng_distribution", random_case(cursor)?),
            "epsilon" => (key, Attribute::Float(cursor.float()?, DType::F32)),
            "channel_id" => {
                let fields = [("handle", Attribute::int(cursor.integer()?))];
                ("channel_handle", Attribute::Dictionary(fields.into_iter().collect()))
            }
            "replica_groups" | "source_target_pairs" => (key, cursor.spelled_groups()?),
            "sharding" => ("mhlo.sharding", Attribute::string(cursor.value()?)),
            "frontend_attributes" => ("mhlo.frontend_attributes", cursor.frontend_attributes()?),
            "custom_call_target" => ("call_target_name", Attribute::string(cursor.string()?)),
            "backend_config" if self.opcode == "custom-call" => {
                // A typed call's options are in MLIR's syntax.
                let text = cursor.text()?;
                let options = mlir::parse_attribute(&text).ok();
                (
                    key,
                    options
                        .filter(|it| it.as_fields().is_some())
                        .unwrap_or(Attribute::string(text)),
                )
            }
            _ if numbers_name(self.opcode).is_some()
                && (key.contains("_dim") || key == "start_index_map") =>
            {
                let renamed = DIMENSION_NUMBERS.iter().find(|(own, _)| *own == key);
                let value = if cursor.sees("{") { integers(cursor)? } else { plain(cursor)? };
                self.numbers.push((renamed.map_or(key, |(_, name)| name).into(), value));
                return Ok(());
            }
            _ => (key, plain(cursor)?),
        };
        self.set(name, value);
        Ok(())
    }

    fn dimensions(&mut self, cursor: &mut Cursor) -> Result<()> {
        let (start, axes) = (cursor.at, cursor.list("{}", Cursor::integer)?);
        let (names, is_list): (&[&str], _) = match self.opcode {
            "broadcast" => (&["broadcast_dimensions"], true),
            "transpose" => (&["permutation"], true),
            "all-gather" => (&["all_gather_dim"], false),
            "all-to-all" => (&["split_dimension", "concat_dimension"], false),
            "reduce-scatter" => (&["scatter_dimension"], false),
            "concatenate" | "get-dimension-size" | "set-dimension-size" | "sort" => {
                (&["dimension"], false)
            }
            _ => (&["dimensions"], true),
        };
        let value = match axes[..] {
            _ if is_list => Attribute::int_array(axes),
            [axis] => Attribute::int(axis),
            _ => return Err(cursor.error(start, "expected one axis")),
        };
        names.iter().for_each(|name| self.set(name, value.clone()));
        Ok(())
    }

    /// `{size=3x3 stride=2x2 pad=0_1x0_1}`.
    fn window(&mut self, cursor: &mut Cursor) -> Result<()> {
        let is_convolution = self.opcode == "convolution";
        cursor.expect("{")?;
        while !cursor.eat("}") {
            let start = cursor.at;
            let name = match (cursor.key()?, is_convolution) {
                ("size", _) => "window_dimensions",
                ("stride", _) => "window_strides",
                ("pad", _) => "padding",
                ("lhs_dilate", true) => "lhs_dilation",
                ("rhs_dilate", true) => "rhs_dilation",
                ("lhs_dilate", false) => "base_dilations",
                ("rhs_dilate", false) => "window_dilations",
                ("rhs_reversal", _) => "window_reversal",
                _ => return Err(cursor.error(start, "a window has no such part")),
            };
            self.set(name, Attribute::int_array(paddings(cursor)?.concat()));
        }
        Ok(())
    }

    /// `b01f_01io->b01f`.
    fn labels(&mut self, cursor: &mut Cursor) -> Result<()> {
        let (start, text) = (cursor.at, cursor.value()?);
        let wrong = || cursor.error(start, "expected labels such as `b01f_01io->b01f`");
        let (input, rest) = text.split_once('_').ok_or_else(wrong)?;
        let (kernel, output) = rest.split_once("->").ok_or_else(wrong)?;
        let image = [('b', "batch"), ('f', "feature")];
        let filter = [('i', "input_feature"), ('o', "output_feature")];
        for (side, labels, letters) in
            [("input", input, image), ("kernel", kernel, filter), ("output", output, image)]
        {
            let axis = |label| labels.find(label).map(|axis| axis as i64);
            for (letter, role) in letters {
                let axis = Attribute::int(axis(letter).ok_or_else(wrong)?);
                self.numbers.push((format!("{side}_{role}_dimension"), axis));
            }
            let spatial = Attribute::int_array(('0'..='9').map_while(axis).collect());
            self.numbers.push((format!("{side}_spatial_dimensions"), spatial));
        }
        Ok(())
    }

    /// `{[0:4], [0:8:2]}`.
    fn slice(&mut self, cursor: &mut Cursor) -> Result<()> {
        self.columns(cursor, ["start_indices", "limit_indices", "strides"], 1, |cursor| {
            cursor.list("{}", |cursor| {
                cursor.expect("[")?;
                let range = cursor.separated(":", Cursor::integer)?;
                cursor.expect("]").map(|()| range)
            })
        })
    }

    /// Makes three lists of the numbers of each axis, whose third is `usual` if it is left out.
    fn columns(
        &mut self,
        cursor: &mut Cursor,
        names: [&str; 3],
        usual: i64,
        read: impl FnOnce(&mut Cursor) -> Result<Vec<Vec<i64>>>,
    ) -> Result<()> {
        let (start, axes) = (cursor.at, read(cursor)?);
        if axes.iter().any(|numbers| !matches!(numbers.len(), 2 | 3)) {
            return Err(cursor.error(start, "expected two or three numbers for each axis"));
        }
        for (index, name) in names.into_iter().enumerate() {
            let column = axes.iter().map(|numbers| numbers.get(index).copied().unwrap_or(usual));
            self.set(name, Attribute::int_array(column.collect()));
        }
        Ok(())
    }
}

fn integers(cursor: &mut Cursor) -> Result<Attribute> {
    cursor.list("{}", Cursor::integer).map(Attribute::int_array)
}

/// `0_1x2_2`: the numbers of each axis.
fn paddings(cursor: &mut Cursor) -> Result<Vec<Vec<i64>>> {
    let axis = |cursor: &mut Cursor| cursor.separated("_", Cursor::integer);
    cursor.separated("x", axis)
}

/// `rng_three_fry` is `THREE_FRY`.
fn random_case(cursor: &mut Cursor) -> Result<Attribute> {
    Ok(Attribute::string(cursor.value()?.trim_start_matches("rng_").to_uppercase()))
}

fn plain(cursor: &mut Cursor) -> Result<Attribute> {
    let text = cursor.text()?;
    let number = text.parse().map(Attribute::int).ok();
    Ok(number.or(text.parse().map(Attribute::Bool).ok()).unwrap_or_else(|| Attribute::string(text)))
}

impl Cursor<'_> {
    /// A value that is in quotes or not.
    fn text(&mut self) -> Result<String> {
        if self.sees("\"") { self.string() } else { self.value().map(String::from) }
    }

    pub fn frontend_attributes(&mut self) -> Result<Attribute> {
        let entries =
            self.list("{}", |cursor| Ok((cursor.key()?, Attribute::string(cursor.text()?))));
        Ok(Attribute::Dictionary(entries?.into_iter().collect()))
    }

    /// Groups of devices stay text, since a few characters can stand for thousands.
    fn spelled_groups(&mut self) -> Result<Attribute> {
        let start = self.at;
        if self.value()?.starts_with("mesh") && !self.since(start).ends_with('}') {
            self.expect(",")?;
            self.value()?;
        }
        Ok(Attribute::string(self.since(start)))
    }
}

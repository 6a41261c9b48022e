//! A small network with two more ops whose sizes can be set, and so their times.

/// The ops that get slowed. No other op has their types.
pub const TARGETS: [&str; 2] = ["stablehlo.dot_general", "stablehlo.tanh"];

/// The ops that take the place of the tanh in [`Edit::Split`].
pub const SPLIT_OPS: [&str; 3] = ["stablehlo.exponential", "stablehlo.log", "stablehlo.sine"];

#[derive(Clone, Copy, PartialEq)]
pub enum Edit {
    None,
    /// Cheap activations, in as many ops as before.
    Improved,
    /// One op becomes three slower ones.
    Split,
}

/// `sizes` are the depth of the product and the rows of the tanh; each op's time is linear in its.
pub fn text([depth, rows]: [usize; 2], edit: Edit) -> String {
    let image = |side, channels| format!("tensor<1x{side}x{side}x{channels}xf32>");
    let (mut arguments, mut body) = (vec![format!("%y0: {}", image(32, 16))], String::new());
    let layers = [
        (32, 16, 32, 3),
        (30, 32, 32, 3),
        (28, 32, 64, 1),
        (28, 64, 32, 1),
        (28, 32, 48, 3),
        (26, 48, 16, 3),
    ];
    let [gate, join] =
        if edit == Edit::Improved { ["negate", "maximum"] } else { ["logistic", "multiply"] };
    for (at, (side, from, to, window)) in layers.into_iter().enumerate() {
        let (x, y, next) = (image(side, from), image(side + 1 - window, to), at + 1);
        let filter = format!("tensor<{window}x{window}x{from}x{to}xf32>");
        arguments.push(format!("%w{at}: {filter}"));
        body += &format!(
            "%c{at} = stablehlo.convolution(%y{at}, %w{at}) \
               dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {{}} \
               {{batch_group_count = 1 : i64, feature_group_count = 1 : i64}} : ({x}, {filter}) -> {y}
             %g{at} = stablehlo.{gate} %c{at} : {y}
             %y{next} = stablehlo.{join} %c{at}, %g{at} : {y}\n"
        );
    }
    let (left, right) = (format!("tensor<96x{depth}xf32>"), format!("tensor<{depth}x128xf32>"));
    let (product, table) = ("tensor<96x128xf32>", format!("tensor<{rows}x256xf32>"));
    let [first, second, third] = SPLIT_OPS;
    let last = match edit {
        Edit::Split => format!(
            "%e = {first} %t : {table}\n%l = {second} %e : {table}\n%h = {third} %l : {table}"
        ),
        _ => format!("%h = stablehlo.tanh %t : {table}"),
    };
    let (arguments, results) =
        (arguments.join(", "), format!("{}, {product}, {table}", image(24, 16)));
    format!(
        "func.func @main({arguments}, %a: {left}, %wb: {right}, %t: {table}) -> ({results}) {{
           {body}
           %p = stablehlo.dot_general %a, %wb, contracting_dims = [1] x [0] : ({left}, {right}) -> {product}
           {last}
           return %y6, %p, %h : {results}
         }}"
    )
}

//! A few numbers in the place of a file, as in `--inputs thresholds=0.6,0.7`.

use opscope_ir::Scalar;

/// `None` unless the text is numbers, or `true` and `false`, with commas between them.
pub fn listed_numbers(text: &str) -> Option<Vec<Scalar>> {
    let number = |word: &str| {
        let whole = word.parse::<bool>().map(i128::from).or(word.parse());
        whole.map(Scalar::Int).or(word.parse().map(Scalar::Float)).ok()
    };
    text.split(',').map(|word| number(word.trim())).collect()
}

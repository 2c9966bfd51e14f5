fn main() {
    churn::run(|_| ());
}

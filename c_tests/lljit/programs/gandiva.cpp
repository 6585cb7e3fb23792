// Projects and filters a batch with Arrow's Gandiva. The second round gets its objects from Gandiva's cache.
#include <arrow/api.h>
#include <gandiva/filter.h>
#include <gandiva/projector.h>
#include <gandiva/tree_expr_builder.h>

#include <iostream>

using Tree = gandiva::TreeExprBuilder;

static void check(const arrow::Status &status) {
  if (!status.ok()) status.Abort();
}

static std::shared_ptr<arrow::RecordBatch> make_batch(int rows) {
  arrow::Int64Builder counts;
  arrow::DoubleBuilder prices;
  arrow::StringBuilder names;
  for (int row = 0; row < rows; row++) {
    check(row % 11 ? counts.Append(row * 7919 % 1000 + 1) : counts.AppendNull());
    check(prices.Append(row % 97 * 0.25));
    check(names.Append("item " + std::to_string(row * 31 % 500)));
  }
  auto schema = arrow::schema({{"count", arrow::int64()}, {"price", arrow::float64()}, {"name", arrow::utf8()}});
  return arrow::RecordBatch::Make(schema, rows, {*counts.Finish(), *prices.Finish(), *names.Finish()});
}

int main() {
  auto batch = make_batch(10000);
  auto column = [&](int index) { return Tree::MakeField(batch->schema()->field(index)); };
  auto count = column(0), price = column(1), name = column(2);
  auto is_large = Tree::MakeFunction("greater_than", {count, Tree::MakeLiteral(int64_t(500))}, arrow::boolean());
  auto is_chosen = Tree::MakeFunction("like", {name, Tree::MakeStringLiteral("%1_")}, arrow::boolean());
  auto amount = Tree::MakeFunction("castFLOAT8", {count}, arrow::float64());
  gandiva::ExpressionVector expressions;
  for (auto node : {Tree::MakeIf(is_large, Tree::MakeFunction("multiply", {amount, price}, arrow::float64()), price, arrow::float64()),
                    Tree::MakeFunction("divide", {Tree::MakeLiteral(int64_t(100000)), count}, arrow::int64()),
                    Tree::MakeFunction("hash64", {name}, arrow::int64()), Tree::MakeFunction("upper", {name}, arrow::utf8())})
    expressions.push_back(Tree::MakeExpression(node, arrow::field("result", node->return_type())));

  for (int round = 0; round < 2; round++) {
    std::shared_ptr<gandiva::Projector> projector;
    std::shared_ptr<gandiva::Filter> filter;
    std::shared_ptr<gandiva::SelectionVector> selection;
    check(gandiva::Projector::Make(batch->schema(), expressions, &projector));
    check(gandiva::Filter::Make(batch->schema(), Tree::MakeCondition(Tree::MakeAnd({is_large, is_chosen})), &filter));
    check(gandiva::SelectionVector::MakeInt32(batch->num_rows(), arrow::default_memory_pool(), &selection));
    for (int repeat = 0; repeat < 100; repeat++) {
      arrow::ArrayVector results;
      check(projector->Evaluate(*batch, arrow::default_memory_pool(), &results));
      check(filter->Evaluate(*batch, selection));
      if (repeat % 99) continue;
      for (auto &result : results) std::cout << result->ToString() << "\n";
      std::cout << selection->GetNumSlots() << " rows selected\n";
    }
  }
}

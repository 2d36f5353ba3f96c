#include <algorithm>

#include "conformance/scenarios/engine_faults/fault_table.h"
#include "conformance/scenarios/engine_faults/faulty_test.h"

namespace plumb {
namespace {

class Numbers : public FaultyTest, public ::testing::WithParamInterface<size_t> {
 protected:
  const NumericalFault& fault = numerical_faults()[GetParam()];
};

TEST_P(Numbers, ConformFailsAndNamesOnlyTheTrueCause) {
  write_model(fault.model);
  const Json document = conform(fault.name, {std::string(fault.failing_case)},
                                {"--arithmetic", std::string(fault.arithmetic)});
  SCOPED_TRACE(text_of(document));
  const Json& outcome = document["cases"].items().at(0);
  EXPECT_EQ(text_of(outcome["verdict"]), "fail");
  EXPECT_EQ(outcome["cause"].text().value_or(""), fault.cause);
  EXPECT_GT(outcome["positions"].count(), 0U) << "it has to fail for its numbers";

  const Json mistake = finding_in(document, "engine-mistake");
  EXPECT_EQ(mistake.is_null(), fault.cause.empty());
  EXPECT_EQ(mistake["evidence"]["cause"].text().value_or(""), fault.cause);
  EXPECT_NEAR(mistake["evidence"]["engine_value"].number().value_or(0), fault.value,
              0.01 * fault.value);
}

TEST_P(Numbers, DiffNamesTheFirstPlace) {
  write_model(fault.model);
  const uint64_t count = fault.first_seen.position + 8;
  trace_ours("ours", count);
  trace_theirs("theirs", count, fault.name);
  const Json place = plumb_json("diff ours theirs").failure("traces-differ")["evidence"];
  EXPECT_EQ(text_of(place["op"]), fault.first_seen.op);
  EXPECT_EQ(place["layer"].count(), fault.first_seen.layer);
  EXPECT_EQ(place["position"].count(), fault.first_seen.position);
}

INSTANTIATE_TEST_SUITE_P(Fault, Numbers, ::testing::Range<size_t>(0, numerical_faults().size()),
                         [](const auto& each) {
                           std::string name(numerical_faults()[each.param].name);
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

std::vector<std::string_view> models_of_the_table() {
  std::vector<std::string_view> models = {R"({"architecture": "phi3"})"};
  for (const NumericalFault& fault : numerical_faults()) {
    if (std::ranges::count(models, fault.model) == 0) models.push_back(fault.model);
  }
  return models;
}

// Otherwise a fault's test could fail for its model, and not for the fault.
class NoFault : public FaultyTest, public ::testing::WithParamInterface<std::string_view> {};

TEST_P(NoFault, ConformPassesAndDiffAgrees) {
  write_model(GetParam());
  const Json document = conform("", {"logits/early", "logits/late"}, {"--arithmetic", "f32"});
  EXPECT_EQ(verdicts_by_name(document),
            (std::map<std::string, std::string>{{"logits/early", "pass"}, {"logits/late", "pass"}}))
      << text_of(document);
  EXPECT_EQ(text_of(document["findings"]), "[]");

  trace_ours("ours", 24);
  trace_theirs("theirs", 24, "");
  const Json agreement = plumb_json("diff ours theirs").success();
  EXPECT_EQ(agreement["tolerance"].number(), 1e-4);
  EXPECT_GT(agreement["compared"].items().size(), 20U);
}

INSTANTIATE_TEST_SUITE_P(Model, NoFault, ::testing::ValuesIn(models_of_the_table()));

}  // namespace
}  // namespace plumb

#pragma once

#include <cstring>

#include "base/json_text.h"
#include "diagnose/tests/checking.h"

namespace plumb {

// Copies of the seeded models with other settings, given to the program.
class ChangedModels : public CheckTest {
 protected:
  using Keys = std::vector<std::pair<std::string, Value>>;

  static Json json_of(const std::string& text) { return must(parse_json(text, "the test")); }

  // Writes the folder "changed".
  void change_config(const std::string& fixture, const Json& changes) const {
    std::filesystem::remove_all(folder.path("changed"));
    copy_fixture(PLUMB_FIXTURES "/models/" + fixture, "changed");
    Json::Object config = json_of(file_bytes(folder.path("changed/config.json"))).members();
    std::erase_if(config, [&](const auto& member) {
      return std::ranges::count(changes.members(), member.first, &Json::Object::value_type::first);
    });
    config.insert(config.end(), changes.members().begin(), changes.members().end());
    folder.write("changed/config.json", to_json_text(config));
  }

  // Writes changed.gguf.
  void change_keys(const std::string& name, const Keys& keys) const {
    GgufFile file = gguf(name);
    for (const auto& [key, value] : keys) file.metadata.set(key, value);
    folder.write("changed.gguf", joined(spell_gguf(file)));
  }

  const Json& recorded(std::string_view name) const { return cases_[name]; }

  // Returns "changed", which is the folder of a case that transformers has computed.
  std::string make_case(std::string_view name) const {
    change_config(text_of(recorded(name)["model"]), recorded(name)["changes"]);
    return "changed";
  }

  std::string case_tokens() const {
    std::string list;
    for (const Json& id : recorded("tokens").items())
      list += (list.empty() ? "" : ",") + text_of(id);
    return " --tokens " + list;
  }

  // The largest difference from transformers' logits at the last position.
  double distance(const std::string& model_and_flags, std::string_view name) const {
    const Json result = succeed("logits --precision exact --positions -1 --out out.npy " +
                                model_and_flags + case_tokens());
    EXPECT_EQ(text_of(result["findings"]), "[]");
    const Json::Array& expected = recorded(name)["logits"].items();
    std::vector<float> logits(expected.size());
    const std::string bytes = file_bytes(folder.path("out.npy"));
    const size_t size = logits.size() * sizeof(float);
    std::memcpy(logits.data(), bytes.data() + bytes.size() - size, size);
    double largest = 0;
    for (size_t id = 0; id < logits.size(); ++id)
      largest = std::max(largest, std::abs(logits[id] - expected.at(id).number().value()));
    return largest;
  }

  // The logits are near 1 in size, so this is the suite's limit for f32.
  static constexpr double f32_limit = 1e-4;

 private:
  Json cases_ = json_of(file_bytes(PLUMB_FIXTURES "/setting_cases.json"));
};

}  // namespace plumb

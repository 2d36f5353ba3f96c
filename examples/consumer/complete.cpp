// complete MODEL PROMPT: checks the library and the model, and continues the prompt.
#include <plumbline/plumbline.h>

#include <iostream>

namespace {

bool went_well(const plumbline::Report& report) {
  for (const plumbline::Finding& finding : report.findings) std::cerr << finding.text;
  return report.ok();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: complete MODEL PROMPT (Plumbline " << plumbline::version() << ")\n";
    return 2;
  }

  plumbline::ConformOptions self_test;
  self_test.filter = "llama3-q4_0/";
  if (!went_well(plumbline::conform(self_test))) return 1;
  if (!went_well(plumbline::check(argv[1]))) return 1;

  plumbline::LoadOptions how;
  how.context = 512;
  auto model = plumbline::Model::load(argv[1], how);
  if (!went_well(model)) return 1;

  plumbline::GenerateOptions options;
  options.max_tokens = 32;
  options.on_text = [](std::string_view text) { return (std::cout << text << std::flush).good(); };
  const auto reply = model.value.generate(argv[2], options);
  std::cout << '\n';
  return went_well(reply) ? 0 : 1;
}

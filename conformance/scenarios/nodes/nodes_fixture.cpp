#include "conformance/scenarios/nodes/nodes_fixture.h"

#include <fmt/core.h>

#include <algorithm>

#include "conformance/scenarios/files/pieces.h"
#include "load/convert.h"
#include "platform/process.h"

namespace plumb {
namespace {

std::string first_code(const Ending& ending) {
  const Json document = ending.json();
  const Json::Array& findings = document["findings"].items();
  return findings.empty() ? "" : text_of(findings.front()["code"]);
}

void expect_all_at_work(const Json& run, size_t nodes) {
  const Json::Array& last_token = run["tokens"].items().back()["nodes"].items();
  EXPECT_EQ(last_token.size(), nodes);
  for (const Json& node : last_token) {
    EXPECT_GT(node["eval_ms"].number(), 0);
    // At least the 256 values of the residual stream, rounded to a byte each.
    EXPECT_EQ(node["received_bytes"].count() > 256U, nodes > 1);
  }
  for (const Json& share : run["placement"]["shares"].items()) EXPECT_GT(share.number(), 0);
}

}  // namespace

WorkerProcess::WorkerProcess(const Launch& launch, const std::string& flags)
    : program(words("worker --host 127.0.0.1 --port 0 --threads 1 --quiet " + flags), launch) {
  program.wait_until([&](const Ending& so_far) {
    if (!so_far.out.ends_with('\n')) return false;
    address = words(so_far.out.substr(0, so_far.out.size() - 1)).back();
    return true;
  });
}

void NodesTest::make_model(const std::string& name, uint64_t layers, uint64_t seed) const {
  NamedShape named = *find_named_shape("tiny");
  named.keys.layers = layers;
  const Model model = synthetic_model(named, seed);
  const Vocabulary vocabulary = synthetic_vocabulary(model.config.vocabulary);
  Findings warnings;
  must(convert_to_gguf(
      model, must(describe_for_gguf(model, &vocabulary, warnings)),
      {.type = &tensor_type(TypeId::q4_0), .path = folder.path(name)}, [](auto...) {}, warnings));
}

void NodesTest::make_hollow_model(const std::string& name, const NamedShape& named,
                                  TypeId type) const {
  const Model model = synthetic_model(named, 0);
  Findings warnings;
  GgufFile file;
  file.metadata = must(describe_for_gguf(model, nullptr, warnings));
  for (const TensorSpec& spec : model.stored_specs()) {
    if (model.find(spec.key) == nullptr) continue;
    const TensorType& stored = tensor_type(spec.is_matrix() ? type : TypeId::f32);
    file.tensors.push_back(
        {spec.name(Dialect::gguf), std::string(stored.name), &stored, spec.sizes(Dialect::gguf)});
    file.tensors.back().source = memory_source("hole", "");
  }
  Pieces pieces = spell_gguf(file);
  const Pieces places = pieces;
  auto place = std::next(places.begin());  // After the header.
  for (const StoredTensor& tensor : file.tensors) {
    const uint64_t begin = (place++)->first;
    const std::string row(tensor.type->bytes_for(tensor.sizes[0]), '\x01');
    pieces[begin] = row;
    pieces[begin + stored_bytes(*tensor.type, tensor.sizes).value() - row.size()] = row;
  }
  write_sparse(folder.path(name), pieces);
}

std::optional<Words> NodesTest::own_network() const {
  Launch trial = launch;
  trial.launcher = {
      find_in_path("unshare").value_or("unshare"), "--map-root-user", "--net", "sh", "-c",
      R"(ip link set lo up && exec "$0" "$@")"};
  if (Program({"--version"}, trial).finish().status != 0) return std::nullopt;
  return trial.launcher;
}

Ending NodesTest::on_nodes(const std::string& command, const std::string& flags) const {
  const double deadline = monotonic_seconds() + 60;
  while (true) {
    Ending ending = plumb_json(words(command) + words(flags));
    if (first_code(ending) != "worker-busy" || monotonic_seconds() > deadline) return ending;
  }
}

std::string NodesTest::hash_of(const std::string& command, const std::string& flags) const {
  return std::string(on_nodes(command, flags).success()["logits_hash"].text().value());
}

void NodesTest::expect_serving(const Words& workers, const std::string& flags) {
  if (short_hash_.empty()) short_hash_ = hash_of(short_logits);
  const Json result = on_nodes(short_logits, split_over("rows", workers) + " " + flags).success();
  EXPECT_EQ(result["placement"]["nodes"].count(), workers.size() + 1);
  EXPECT_EQ(text_of(result["logits_hash"]), short_hash_);
}

void NodesTest::expect_one_nodes_results(size_t nodes, const std::string& split,
                                         const std::string& flags, const Words& launcher) {
  make_model("deep.gguf", 9);
  // Three micro-batches.
  std::string logits = "logits deep.gguf --out out.npy --batch 40 --tokens 1";
  for (int i = 1; i < 100; ++i) logits += fmt::format(",{}", i * 397 % 1024);
  const std::string run =
      "run deep.gguf --prompt Hello --steps 4 --temperature 0.9 --seed 7 --ignore-eos";
  const std::string hash = hash_of(logits);
  const std::string text = text_of(on_nodes(run, "").success()["text"]);

  launch.launcher = launcher;
  const std::string placing =
      fmt::format("--threads 1 --split {} --replicate none {}", split, flags);
  const Json computed = on_nodes(logits, placing).success();
  const Json generated = on_nodes(run, placing).success();
  EXPECT_EQ(text_of(computed["logits_hash"]), hash);
  EXPECT_EQ(text_of(generated["text"]), text);
  for (const Json& placement : {computed["placement"], generated["placement"]}) {
    EXPECT_EQ(placement["nodes"].count(), nodes);
    EXPECT_EQ(text_of(placement["split"]), split);
    EXPECT_TRUE(nodes == 1 || placement["network"].text() == (launcher.empty() ? "zeromq" : "mpi"));
  }
  expect_all_at_work(generated, nodes);
}

std::string split_over(const std::string& split, const Words& workers,
                       const std::string& replicate) {
  std::string flags =
      fmt::format("--threads 1 --split {} --replicate {} --workers", split, replicate);
  for (const std::string& worker : workers) flags += " " + worker;
  return flags;
}

std::string address_of(const DeadPort& port) {
  return port.url().substr(port.url().rfind('/') + 1);
}

void await_tokens(Program& run, size_t count) {
  run.wait_until([&](const Ending& so_far) {
    size_t lines = 0;
    for (size_t at = 0; (at = so_far.err.find("\ntoken ", at)) != std::string::npos; ++at) ++lines;
    return lines >= count;
  });
}

Json finding_with(const Json& document, std::string_view code) {
  for (const Json& finding : document["findings"].items()) {
    if (finding["code"].text() == code) return finding;
  }
  throw std::runtime_error(fmt::format("no {} in {}", code, text_of(document["findings"])));
}

Json evidence_of(const Ending& ending, const Words& codes) {
  const std::string found = first_code(ending);
  return ending.failure(std::ranges::count(codes, found) != 0 ? found : codes.front())["evidence"];
}

}  // namespace plumb

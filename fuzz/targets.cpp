#include "fuzz/targets.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "base/json_text.h"
#include "compute/cpu/cpu_device.h"
#include "conformance/golden.h"
#include "load/check.h"
#include "load/open_model.h"
#include "platform/file.h"
#include "runtime/engine.h"
#include "text/chat_template.h"

namespace plumb::fuzz {
namespace {

void promise(bool kept, const char* what) {
  if (!kept) throw std::logic_error(what);
}

void check_finding(const Finding& finding) {
  promise(!finding.message.empty() && !finding.fix.empty(), "a finding has a cause and a fix");
  promise(finding.code != Code::internal_error, "bad input is no internal error");
  promise(to_text(finding).find('\x1b') == std::string::npos, "text from a file stays text");
  promise(parse_json(to_json_text(to_json(finding)), "").ok(), "a finding is valid JSON");
}

template <class Outcome>
bool accepted(const Outcome& outcome) {
  if (!outcome.ok()) check_finding(outcome.finding());
  return outcome.ok();
}

// Worked out here without the readers' arithmetic.
void check_tensors_are_in_their_files(const Model& model) {
  for (const auto& [key, tensor] : model.tensors) {
    const __uint128_t blocks =
        __uint128_t{tensor.rows} * tensor.columns / tensor.type->block_elements;
    promise(tensor.offset + blocks * tensor.type->block_bytes <= tensor.source->size(),
            "a sound model's tensors lie within their files");
  }
}

// What the reader made of each entry's type and offset has to stand in the file, with all its bits.
void check_offsets_are_the_stored_ones(const GgufFile& gguf, const VirtualFile& file) {
  if (gguf.parts != 1 || gguf.data_start > file.bytes.size() + (1 << 20)) return;
  std::string header = file.bytes;
  header.resize(gguf.data_start);
  for (const StoredTensor& tensor : gguf.tensors) {
    uint32_t type = tensor.type_id;
    uint64_t offset = tensor.bytes.begin - gguf.data_start;
    if (gguf.big_endian) {
      type = __builtin_bswap32(type);
      offset = __builtin_bswap64(offset);
    }
    std::string entry(reinterpret_cast<const char*>(&type), sizeof(type));
    entry.append(reinterpret_cast<const char*>(&offset), sizeof(offset));
    promise(header.find(entry) != std::string::npos, "an offset is read whole");
  }
}

// The first file is the one that the user names.
Result<std::unique_ptr<ModelFiles>> open_first(const Files& files) {
  return open_model(folder_of(files).child(files[0].name), {.keep_damaged = true});
}

bool check_files(const Files& files) {
  const auto opened = open_first(files);
  if (!accepted(opened)) return false;
  const ModelFiles& model_files = **opened;
  accepted(model_files.settings());
  const Examination result = examine(model_files, false);
  std::ranges::for_each(result.findings, check_finding);
  if (result.specimen.model) check_tensors_are_in_their_files(*result.specimen.model);
  if (model_files.gguf() != nullptr && files.size() == 1 &&
      first_error(model_files.faults()).ok()) {
    check_offsets_are_the_stored_ones(*model_files.gguf(), files[0]);
  }
  Findings ignored;
  promise(checked_model(model_files, ignored).ok() == result.specimen.model.has_value(),
          "a load and a check agree");
  return first_error(result.findings).ok();
}

// The last file is the text.
bool tokenize(const Files& files) {
  const auto opened = open_first(files);
  if (!accepted(opened)) return false;
  Findings warnings;
  const auto tokenizer = open_tokenizer(**opened, warnings);
  if (!accepted(tokenizer)) return false;
  const Vocabulary& vocabulary = (*tokenizer)->vocabulary();
  for (const bool parse_special : {true, false}) {
    const auto ids =
        (*tokenizer)->encode(files.back().bytes.substr(0, 4096), {true, parse_special}, warnings);
    if (!accepted(ids)) return false;
    promise(check_token_ids(*ids, vocabulary.tokens.size()).ok(), "ids are in the vocabulary");
    (*tokenizer)->decode(*ids);
  }
  Metadata keys;
  accepted(vocabulary_to_gguf(vocabulary, vocabulary.tokens.size(), keys, warnings));
  std::ranges::for_each(warnings, check_finding);
  return true;
}

// A template, then messages.
bool render_chat(const Files& files) {
  const auto chat_template = ChatTemplate::parse(files[0].bytes, "template");
  const auto messages = parse_json(files.back().bytes, "messages");
  if (!accepted(chat_template) || !accepted(messages)) return false;
  const auto rendered = chat_template->render({.messages = (*messages)["messages"].items(),
                                               .tools = (*messages)["tools"],
                                               .bos_token = "<s>",
                                               .eos_token = "</s>",
                                               .fixed_time = 0});
  if (!accepted(rendered)) return false;
  size_t end = 0;
  for (const TextRange& range : rendered->input_ranges) {
    promise(end <= range.begin && range.begin < range.end, "the user's ranges are in order");
    end = range.end;
  }
  promise(end <= rendered->text.size(), "the user's ranges are within the text");
  return true;
}

std::vector<float> product_on(const cpu::DeviceOptions& options, const Tensor& weights,
                              std::span<const float> x) {
  const auto device = cpu::open_device(options).take();
  const auto matrix = device->load_matrix(weights, nullptr, {0, weights.rows}).take();
  const auto in = device->make_buffer(options.batch, weights.columns).take();
  const auto out = device->make_buffer(options.batch, weights.rows).take();
  const Range tokens{0, options.batch};
  device->write(*in, tokens, {0, weights.columns}, x);
  const Projection projection[] = {{*out, *matrix}};
  device->project(projection, {*in, tokens});
  std::vector<float> values(options.batch * weights.rows);
  promise(device->read(*out, tokens, {0, weights.rows}, values).ok(),
          "the CPU's buffers can be read");
  return values;
}

// The name is the type; the bytes are two rows of blocks, and also the activations.
bool decode_blocks(const Files& files) {
  const TensorType* type = find_tensor_type(files[0].name);
  const std::string& bytes = files[0].bytes;
  if (type == nullptr || !type->runnable() || bytes.empty()) return false;
  constexpr size_t columns = 256;
  const Tensor weights{"", type, columns, 2, source_of({"", bytes, 2 * type->bytes_for(columns)})};
  const std::vector<float> values = weights.read_floats().take();
  std::vector<std::byte> encoded(weights.bytes());
  if (type->writable()) type->coding->encode(values, encoded.data());

  const size_t tokens = 1 + bytes.size() % 2;
  std::vector<float> x(tokens * columns);
  for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<int8_t>(bytes[i % bytes.size()]);
  const auto same = [](float a, float b) {
    return (a != a && b != b) || std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
  };
  const std::vector<cpu::Isa> isas = cpu::usable_isas();
  const Precision precision = bytes.size() % 4 < 2 ? Precision::fast : Precision::exact;
  promise(std::ranges::equal(product_on({isas.front(), 1, precision, tokens}, weights, x),
                             product_on({isas.back(), 1, precision, tokens}, weights, x), same),
          "kernels give the bits of their definitions");
  return true;
}

bool parse_golden(const Files& files) { return accepted(read_golden(source_of(files[0]))); }

bool run_tokens(const Files& files) {
  const auto opened = open_first(files);
  if (!accepted(opened)) return false;
  Findings warnings;
  const auto model = checked_model(**opened, warnings);
  if (!accepted(model)) return false;
  const PlacementRequest request{.threads = 1, .context = 3, .memory_limit = 4 << 20};
  const auto placement = choose_placement(*model, request, {3}, warnings);
  if (!accepted(placement)) return false;
  const auto engine = Engine::create(*model, *placement);
  promise(engine.ok(), "what is checked as runnable loads");
  const TokenId ids[] = {0, static_cast<TokenId>(model->shape.vocabulary - 1), 0};
  const Status status = (*engine)->evaluate_last(ids, 0, [](uint64_t, auto) { return Status(); });
  promise(accepted(status) || status.finding().code == Code::non_finite_activation,
          "what loads, runs");
  return status.ok();
}

constexpr Target table[] = {
    {"gguf", check_files},          {"shards", check_files},
    {"dllama_model", check_files},  {"dllama_tokenizer", tokenize},
    {"hugging_face", check_files},  {"tokenizer", tokenize},
    {"chat_template", render_chat}, {"blocks", decode_blocks},
    {"golden", parse_golden},       {"run", run_tokens},
};

}  // namespace

std::span<const Target> targets() { return table; }

const Target* find_target(std::string_view name) {
  const auto* found = std::ranges::find(table, name, &Target::name);
  return found == std::end(table) ? nullptr : found;
}

}  // namespace plumb::fuzz

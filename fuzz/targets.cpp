#include "fuzz/targets.h"

#include <algorithm>
#include <cstring>

#include "base/integer_list.h"
#include "base/json_text.h"
#include "base/strings.h"
#include "chat/chat_template.h"
#include "chat/conversation_json.h"
#include "compute/cpu/cpu_device.h"
#include "conformance/golden.h"
#include "diagnose/logs/explain_log.h"
#include "fuzz/audio_target.h"
#include "fuzz/download_target.h"
#include "fuzz/image_target.h"
#include "fuzz/message_target.h"
#include "fuzz/model_targets.h"
#include "fuzz/promises.h"
#include "fuzz/reply_target.h"
#include "fuzz/request_target.h"
#include "fuzz/results_target.h"
#include "fuzz/tool_call_target.h"
#include "fuzz/trace_target.h"
#include "load/open_model.h"
#include "runtime/engine.h"
#include "tokenizer/vocab/dllama.h"

namespace plumb::fuzz {
namespace {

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
  if (files[0].thorough)
    accepted(vocabulary_to_dllama(vocabulary, vocabulary.tokens.size(), warnings));
  check_findings(warnings);
  return true;
}

// A template, then messages.
bool render_chat(const Files& files) {
  const auto chat_template = ChatTemplate::parse(files[0].bytes, "template");
  if (!accepted(chat_template)) return false;
  Findings warnings;
  auto conversation = parse_conversation(files.back().bytes, "messages", *chat_template, warnings);
  if (!accepted(conversation)) return false;
  check_findings(warnings);
  conversation->bos_token = "<s>";
  conversation->eos_token = "</s>";
  conversation->fixed_time = 0;
  const auto rendered = chat_template->render(*conversation);
  if (!accepted(rendered)) return false;
  size_t end = 0;
  for (const TextRange& range : rendered->input_ranges) {
    promise(end <= range.begin && range.begin < range.end, "the user's ranges are in order");
    end = range.end;
  }
  promise(end <= rendered->text.size(), "the user's ranges are within the text");
  return true;
}

bool read_integers(const Files& files) {
  const auto values = parse_integers(files[0].bytes, "--tokens");
  if (!accepted(values)) return false;
  const auto again = parse_integers(to_json_text(Json::list(*values)), "--tokens");
  promise(again.ok() && *again == *values, "a list of integers reads back as itself");
  return true;
}

bool read_log(const Files& files) {
  const auto causes = explain_log(files[0].bytes);
  if (!accepted(causes)) return false;
  const std::string text = to_text(*causes);
  promise(printable_lines(text) == text, "a log's text cannot steer the terminal");
  for (const LogCause& each : *causes) {
    promise(!each.cause.empty() && !each.fix.empty() && !each.next.empty() &&
                printable(each.next) == each.next,
            "a cause has a fix, and a next command of one line");
  }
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

constexpr Target table[] = {
    {"downloads", read_download_records, 40},
    {"gguf", check_files},
    {"shards", check_files},
    {"dllama_model", check_files},
    {"dllama_tokenizer", tokenize, 35},
    {"hugging_face", check_files},
    {"tokenizer", tokenize},
    {"chat_template", render_chat, 25},
    {"integers", read_integers, 5},
    {"logs", read_log, 5},
    {"blocks", decode_blocks, 5},
    {"golden", parse_golden},
    {"run", run_tokens},
    {"messages", fuzz_messages, 50},
    {"results", report_results, 50},
    {"replies", fuzz_replies, 50},
    {"requests", answer_request},
    {"tool-calls", parse_tool_calls, 10},
    {"trace", compare_traces},
    {"audio", fuzz_audio, 50},
    {"image", fuzz_image, 25},
};

}  // namespace

std::span<const Target> targets() { return table; }

const Target* find_target(std::string_view name) {
  const auto* found = std::ranges::find(table, name, &Target::name);
  return found == std::end(table) ? nullptr : found;
}

}  // namespace plumb::fuzz

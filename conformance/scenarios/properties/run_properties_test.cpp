// What holds for every computation: kernels, placements and tokenizers.

#include <numeric>

#include "compute/tests/device_support.h"
#include "conformance/scenarios/properties/generators.h"
#include "conformance/scenarios/properties/random_model.h"
#include "tokenizer/tests/tokenizer_support.h"
#include "tokenizer/vocab/dllama.h"
#include "tokenizer/vocab/rules_guess.h"

namespace plumb {
namespace {

// Of any magnitude, and now and then with a whole block of zeros.
std::vector<float> any_floats(size_t count) {
  std::vector<float> values = seeded_floats(count, any_seed());
  const float scale = any_of({1.F, 8.F, 1e-3F, 300.F});
  for (float& value : values) value *= scale;
  if (any_in(0, 3) == 3) std::fill_n(values.begin(), std::min<size_t>(count, 256), 0.F);
  return values;
}

// Blocks are random bytes, so that every code and scale occurs, but for scales that overflow.
Tensor any_matrix(const TensorType& type, size_t rows, size_t columns) {
  std::string bytes(rows * type.bytes_for(columns), '\0');
  auto* data = reinterpret_cast<std::byte*>(bytes.data());
  const uint64_t seed = any_seed();
  std::vector<float> values(type.block_elements);
  for (uint64_t at = 0, draws = 0; at < bytes.size();) {
    for (size_t i = 0; i < type.block_bytes; ++i)
      data[at + i] = std::byte(random_bits(seed, draws++));
    decode(type, data + at, values);
    if (std::ranges::all_of(values, [](float v) { return std::abs(v) < 1e4F; }))
      at += type.block_bytes;
  }
  return {"weights", &type, columns, rows, memory_source("weights", std::move(bytes))};
}

// The scalar set does nothing but call the definitions.
void assert_all_kernel_sets_agree(size_t tokens,
                                  const std::function<std::vector<float>(Device&)>& run) {
  const Precision precision = any_of({Precision::fast, Precision::exact});
  const auto bits_on = [&](const cpu::Isa& isa) {
    RC_LOG() << isa.name << "\n";
    return float_bits(run(*must(cpu::open_device({isa, 1, precision, tokens}))));
  };
  const std::vector<uint32_t> defined = bits_on(scalar_isa());
  for (const cpu::Isa& isa : cpu::usable_isas()) {
    if (isa.name != scalar_isa().name) RC_ASSERT(bits_on(isa) == defined);
  }
}

class EveryKernel : public testing::Test {
 protected:
  void SetUp() override {
    if (cpu::usable_isas().size() == 1)
      SKIP_EVEN_IN_CI() << "this processor runs only the definitions";
  }
};

TEST_F(EveryKernel, OfMatricesNormsAndActivationsEqualsItsDefinition) {
  for_all(200, [] {
    const TensorType& type = any_type([](const TensorType& t) { return t.runnable(); });
    const size_t rows = any_in(1, 70);
    const size_t columns = round_up(any_in(1, any_of({100, 1100})), type.block_elements);
    const size_t tokens = any_of({any_in(1, 2), any_in(1, 14)});
    RC_LOG() << type.name << " " << rows << "x" << columns << "x" << tokens << "\n";
    const Tensor weights = any_matrix(type, rows, columns);
    const std::vector<float> x = any_floats(tokens * columns);
    const std::vector<float> norm_weight = any_floats(columns);
    const bool normed = any_flag();
    const auto activation =
        any_of<std::optional<Activation>>({std::nullopt, Activation::silu, Activation::gelu});

    assert_all_kernel_sets_agree(tokens, [&](Device& device) {
      const auto matrix = must(device.load_matrix(weights, nullptr, {0, rows}));
      const auto in = filled_buffer(device, x, columns);
      const auto norm = filled_buffer(device, norm_weight, columns);
      const auto out = filled_buffer(device, std::vector(tokens * rows, 0.F), rows);
      const Input input{*in, {0, tokens}, normed ? norm.get() : nullptr, 1e-5F};
      if (activation) {
        device.glu(*out, matrix.get(), *matrix, input, {*activation});
      } else {
        device.project_add(*out, *matrix, input);
      }
      return contents(device, *out, tokens, rows);
    });
  });
}

CacheType any_cache_type() { return any_of({CacheType::f32, CacheType::f16, CacheType::q8_0}); }

TEST_F(EveryKernel, OfAttentionEqualsItsDefinition) {
  for_all(60, [] {
    const CacheShape config{
        {0, any_in(1, 2)}, 2 * any_in(1, 40), any_in(1, any_of({40, 150})), any_cache_type()};
    const uint64_t per_kv_head = any_of({1, 2, 3, 13});
    const QueryHeads heads{{0, config.kv_heads.size() * per_kv_head},
                           per_kv_head,
                           inverse_root(static_cast<double>(config.head_size)),
                           any_flag() ? any_in(1, config.positions) : 0};
    const size_t kv_width = config.kv_heads.size() * config.head_size;
    const size_t width = kv_width * per_kv_head;
    const size_t tokens = any_in(1, std::min<uint64_t>(config.positions, 14));
    const std::vector<float> keys = any_floats(config.positions * kv_width);
    const std::vector<float> values = any_floats(keys.size());
    const std::vector<float> queries = any_floats(tokens * width);
    std::vector<uint32_t> positions(config.positions);
    std::iota(positions.begin(), positions.end(), 0);

    assert_all_kernel_sets_agree(config.positions, [&](Device& device) {
      const auto cache = must(device.make_cache(config));
      const auto out = must(device.make_buffer(tokens, width));
      device.store(*cache, PageTables::of_one_sequence(positions),
                   *filled_buffer(device, keys, kv_width), *filled_buffer(device, values, kv_width),
                   positions);
      device.attend(*out, *filled_buffer(device, queries, width), heads, *cache,
                    PageTables::of_one_sequence(std::span(positions).last(tokens)),
                    std::span(positions).last(tokens));
      return contents(device, *out, tokens, width);
    });
  });
}

TEST(AnyPlacement, GivesTheSameBits) {
  for_all(50, [] {
    const ScratchFolder folder;
    const Model model = load_model(save_any_model(any_format(), folder));
    const std::vector<TokenId> ids = any_prompt(model);
    PlacementRequest request{.threads = 1,
                             .batch = 1,
                             .precision = any_of({Precision::fast, Precision::exact}),
                             .cache_type = any_cache_type()};
    const std::vector<uint32_t> one_by_one = must(logit_bits(model, ids, request));

    request.threads = any_in(1, 5);
    request.batch = any_in(1, ids.size() + 1);
    request.isa = any_of(cpu::usable_isas()).name;
    request.shares.resize(any_in(1, 3), static_cast<double>(any_in(0, 3)));
    RC_ASSERT(must(logit_bits(model, ids, request)) == one_by_one);
  });
}

// As it is read from tokenizer.json, from GGUF and from a .t file.
std::vector<Vocabulary> in_every_format(const Vocabulary& vocabulary) {
  Findings warnings;
  const uint64_t size = vocabulary.tokens.size();
  Vocabulary writable = vocabulary;  // A .t file has the rules that its tokens suggest.
  if (vocabulary.model == TokenModel::byte_level)
    writable.rules = must(find_rules(guess_rules(vocabulary).name))->rules;
  const SourcePtr file = memory_source("m.t", must(vocabulary_to_dllama(writable, size, warnings)));
  return {vocabulary, through_gguf(vocabulary, warnings),
          must(vocabulary_from_dllama(*file, size, warnings))};
}

// Those that neither normalize nor strip, and have a token for every byte.
class Lossless : public testing::TestWithParam<const char*> {};

TEST_P(Lossless, TokenizeThenDecodeIsTheIdentity) {
  for (const Vocabulary& vocabulary : in_every_format(fixture_vocabulary(GetParam()))) {
    const auto tokenizer = must(Tokenizer::create(vocabulary));
    std::vector<std::string> pieces(vocabulary.tokens.size());
    for (TokenId id = 0; id < pieces.size(); ++id) pieces[id] = tokenizer->piece(id, true);
    for_all(100, [&] {
      const std::string text = any_text(pieces);
      const bool framed = any_flag();
      const Ids ids = encode(*tokenizer, text, {.add_bos = framed, .parse_special = any_flag()});
      RC_ASSERT(tokenizer->decode(ids, {.remove_bos = framed}) == text);
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Tokenizers, Lossless,
                         testing::Values("gpt2", "llama3", "deepseek_v3", "falcon", "tekken",
                                         "spm_llama2", "spm_gemma", "spm_model"),
                         [](const auto& info) { return std::string(info.param); });

}  // namespace
}  // namespace plumb

// The types whose blocks of 256 weights hold indices into a code book.
#include <bit>

#include "quant/code_books.h"
#include "quant/codings.h"
#include "quant/fields.h"

namespace plumb::codings {
namespace {

uint32_t word(const std::byte* at) { return load_u16(at) | uint32_t{load_u16(at + 2)} << 16; }

// Seven signs are stored, and the eighth makes the number of negative ones even.
int with_parity(uint32_t signs) {
  return static_cast<int>((signs & 127) | (std::popcount(signs & 127) & 1) << 7);
}

template <class Item, size_t Size, class Value>
void set_each(Item (&items)[Size], size_t count, const Value& value) {
  for (size_t i = 0; i < count; ++i) items[i] = static_cast<Item>(value(i));
}

// A word for each 32 weights, `stride` bytes apart, with four times 7 signs and then the step.
void read_signs_and_steps(const std::byte* first, size_t stride, IndexedBlock& out) {
  const auto of = [&](size_t run) { return word(first + run * stride); };
  set_each(out.signs, 32, [&](size_t i) { return with_parity(of(i / 4) >> 7 * (i % 4)); });
  set_each(out.steps, 16, [&](size_t g) { return of(g / 2) >> 28; });
}

void read_iq2_xxs(const std::byte* b, IndexedBlock& out) {
  out.scale = load_u16(b);
  set_each(out.indices, 32, [b](size_t i) { return byte(b + 2, i / 4 * 8 + i % 4); });
  read_signs_and_steps(b + 6, 8, out);
}

void read_iq2_xs(const std::byte* b, IndexedBlock& out) {
  out.scale = load_u16(b);
  set_each(out.indices, 32, [b](size_t i) { return load_u16(b + 2 + 2 * i) & 511; });
  set_each(out.signs, 32, [b](size_t i) { return with_parity(load_u16(b + 2 + 2 * i) >> 9); });
  set_each(out.steps, 16, [b](size_t g) { return nibble(b + 66, g, 1); });
}

void read_iq2_s(const std::byte* b, IndexedBlock& out) {
  out.scale = load_u16(b);
  set_each(out.indices, 32, [b](size_t i) {
    return byte(b + 2, i) + 256 * (byte(b + 66, i / 4) >> 2 * (i % 4) & 3);
  });
  set_each(out.signs, 32, [b](size_t i) { return byte(b + 34, i); });
  set_each(out.steps, 16, [b](size_t g) { return nibble(b + 74, g, 1); });
}

void read_iq3_xxs(const std::byte* b, IndexedBlock& out) {
  out.scale = load_u16(b);
  set_each(out.indices, 64, [b](size_t i) { return byte(b + 2, i); });
  read_signs_and_steps(b + 66, 4, out);
}

void read_iq3_s(const std::byte* b, IndexedBlock& out) {
  out.scale = load_u16(b);
  set_each(out.indices, 64, [b](size_t i) { return byte(b + 2, i) + 256 * bit(b + 66, i); });
  set_each(out.signs, 32, [b](size_t i) { return byte(b + 74, i); });
  set_each(out.steps, 16, [b](size_t g) { return nibble(b + 106, g / 2, 1); });
}

void read_iq1_s(const std::byte* b, IndexedBlock& out) {
  const auto high = [b](size_t run) { return load_u16(b + 34 + 2 * run); };
  out.scale = load_u16(b);
  set_each(out.indices, 32,
           [&](size_t i) { return byte(b + 2, i) + 256 * (high(i / 4) >> 3 * (i % 4) & 7); });
  set_each(out.signs, 32, [&](size_t i) { return 255 * (high(i / 4) >> 15); });
  set_each(out.steps, 16, [&](size_t g) { return high(g / 2) >> 12 & 7; });
}

// Its scale is in the top nibbles of the four words that hold the steps.
void read_iq1_m(const std::byte* b, IndexedBlock& out) {
  const auto steps = [b](size_t i) { return load_u16(b + 48 + 2 * i); };
  out.scale = scattered_half(b + 48);
  set_each(out.indices, 32,
           [b](size_t i) { return byte(b, i) + 256 * (nibble(b + 32, i, 1) & 7); });
  set_each(out.signs, 32, [b](size_t i) { return 255 * (nibble(b + 32, i, 1) >> 3); });
  set_each(out.steps, 16, [&](size_t g) { return steps(g / 4) >> 3 * (g % 4) & 7; });
}

template <const CodeBook& Book>
void unpack_indexed(const std::byte* b, IntegerBlock& out) {
  IndexedBlock block;
  Book.read(b, block);
  out.scale = from_f16(block.scale) * Book.unit;
  set_groups<16>(out.steps, [&](size_t g) { return 2 * block.steps[g] + 1; });
  set_codes<256>(out, [&](size_t i) {
    constexpr int nibble_shifts[] = {0, 8, 4, 12};
    const int own = Book.entries[block.indices[i / Book.entry_weights]] >> nibble_shifts[i % 4];
    const int level = Book.entry_weights == 4 ? own & 7 : own >> 2 * (i / 4 % 2) & 3;
    return Book.values[level + 8 * (block.signs[i / 8] >> i % 8 & 1)];
  });
}

// clang-format off
constexpr CodeBook iq2_xxs_book{iq2_xxs_entries, 8, iq2_values, 0.125F, read_iq2_xxs, {6, 4, 8, 8}};
constexpr CodeBook iq2_xs_book{iq2_xs_entries, 8, iq2_values, 0.125F, read_iq2_xs, {2, 2, 32, 2}};
constexpr CodeBook iq2_s_book{iq2_s_entries, 8, iq2_values, 0.125F, read_iq2_s};
constexpr CodeBook iq3_xxs_book{iq3_xxs_entries, 4, iq3_xxs_values, 0.25F, read_iq3_xxs, {66, 4, 8, 4}};
constexpr CodeBook iq3_s_book{iq3_s_entries, 4, iq3_s_values, 1, read_iq3_s};
constexpr CodeBook iq1_s_book{iq1_entries, 8, iq1_values, 0.125F, read_iq1_s, {34, 2, 8, 2}};
constexpr CodeBook iq1_m_book{iq1_entries, 8, iq1_values, 0.125F, read_iq1_m, {48, 2, 4, 2}};
// clang-format on

}  // namespace

// clang-format off
const Coding iq2_xxs{.unpack = unpack_indexed<iq2_xxs_book>, .numbers = {{0, 2}}, .file_type = 19, .book = &iq2_xxs_book};
const Coding iq2_xs{.unpack = unpack_indexed<iq2_xs_book>, .numbers = {{0, 2}}, .file_type = 20, .book = &iq2_xs_book};
const Coding iq2_s{.unpack = unpack_indexed<iq2_s_book>, .numbers = {{0, 2}}, .file_type = 28, .book = &iq2_s_book};
const Coding iq3_xxs{.unpack = unpack_indexed<iq3_xxs_book>, .numbers = {{0, 2}}, .file_type = 23, .book = &iq3_xxs_book};
const Coding iq3_s{.unpack = unpack_indexed<iq3_s_book>, .numbers = {{0, 2}}, .file_type = 26, .book = &iq3_s_book};
const Coding iq1_s{.unpack = unpack_indexed<iq1_s_book>, .numbers = {{0, 2}}, .file_type = 24, .book = &iq1_s_book};
const Coding iq1_m{.unpack = unpack_indexed<iq1_m_book>, .file_type = 31, .book = &iq1_m_book};
// clang-format on

}  // namespace plumb::codings

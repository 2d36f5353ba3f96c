#include "fuzz/mutate.h"

#include <cstring>

#include "formats/dllama_model.h"

namespace plumb::fuzz {
namespace {

// Counts, sizes and offsets are small, so they show by their zeros.
size_t likely_field(const std::string& bytes, size_t width, Dice& dice) {
  size_t at = dice.below(bytes.size() - width + 1);
  const std::string zeros(width / 2, '\0');
  while (at + width < bytes.size() &&
         (bytes[at] == 0 || bytes.compare(at + width / 2, width / 2, zeros) != 0))
    ++at;
  return at;
}

void move_likely_number(VirtualFile& file, Dice& dice) {
  const size_t width = dice.one_in(2) ? 4 : 8;
  if (file.bytes.size() < width) return;
  const size_t at = likely_field(file.bytes, width, dice);
  if (dice.one_in(4)) {
    file.size = at + 4 * dice.below(3);
  } else {
    move_number(file.bytes, at, width, dice);
  }
}

std::string copied_as_text(std::string_view bytes, uint64_t way) {
  const char* const marks[] = {"", "", "\xEF\xBB\xBF", "\xFF\xFE", "\xFE\xFF"};
  std::string text = marks[way];
  for (const char byte : bytes) {
    if (way == 0 && byte == '\n') text += '\r';
    if (way == 4) text += '\0';
    text += way == 1 && (byte & 0x80) != 0 ? "\xEF\xBF\xBD" : std::string(1, byte);
    if (way == 3) text += '\0';
  }
  return text;
}

// A download that was restarted, or joined to another.
void append_own_start(VirtualFile& file, Dice& dice) {
  const uint64_t whole = file.length();
  const uint64_t first = dice.one_in(2) ? whole : dice.below(whole + 1);
  file.hole_at = std::min<uint64_t>(first, file.bytes.size());
  file.hole_bytes = first - file.hole_at;
  file.bytes = file.bytes.substr(0, file.hole_at) + file.bytes.substr(0, 64);
  file.size = first + whole;
}

void change_folder(Files& files, size_t index, Dice& dice) {
  std::string& name = files[index].name;
  const size_t other = dice.below(files.size());
  switch (dice.below(8)) {
    case 0: name = dice.word(); break;
    case 1: name += dice.word() + (dice.one_in(2) ? std::to_string(dice.below(3)) : "ab"); break;
    case 2: files[index] = {name, files[other].bytes, files[other].size}; break;
    case 3: std::swap(files[index], files[other]); break;
    case 4: files.push_back({dice.word(), files[index].bytes, files[index].size}); break;
    case 5:
      name.replace(dice.below(name.size() + 1), dice.below(3), std::to_string(dice.below(10)));
      break;
    case 6: files[index] = {name}; break;
    default:
      if (files.size() > 1) files.erase(files.begin() + static_cast<ptrdiff_t>(index));
  }
}

}  // namespace

void move_number(std::string& bytes, size_t at, size_t width, Dice& dice) {
  uint64_t value = 0;
  std::memcpy(&value, &bytes[at], width);
  value = dice.moved(value);
  std::memcpy(&bytes[at], &value, width);
}

void damage(VirtualFile& file, Dice& dice) {
  std::string& bytes = file.bytes;
  const size_t at = dice.one_in(2) ? 0 : dice.below(bytes.size() + 1);
  switch (dice.below(12)) {
    case 0: file.size = dice.moved(file.length()); break;
    case 1: file.size = dice.one_in(2) ? 0 : dice.below(file.length() + 1); break;
    case 2: file.failing_read = dice.below(8); break;
    case 3: file.failing_read = dice.below(64); break;
    case 4: bytes.replace(at, 256, std::min<size_t>(256, bytes.size() - at), '\0'); break;
    case 5: bytes.insert(at, dice.word()); break;
    case 6: file = {file.name, dice.word() + (dice.one_in(2) ? dice.word() : "")}; break;
    case 7: file = {file.name, copied_as_text(bytes, dice.below(5))}; break;
    case 8: append_own_start(file, dice); break;
    case 9:
      file.hole_at = at;
      file.hole_bytes = dice.one_in(2) ? dice.boundary() : dice.below(1 << 17);
      file.size = 0;
      break;
    default: move_likely_number(file, dice);
  }
}

// The size of a .m file follows from its header, so it has to move with it.
bool mutate_dllama(VirtualFile& file, Dice& dice) {
  if (file.bytes.size() < 8 || !dllama::starts_model(file.bytes.substr(0, 64))) return false;
  move_number(file.bytes, 4 * dice.below(std::min<size_t>(file.bytes.size(), 200) / 4), 4, dice);
  const auto header = dllama::read_header(*source_of({file.name, file.bytes}));
  if (!header.ok()) return true;
  const uint64_t stated = (*header)[dllama::Key::weight_type].value_or(-1);
  const TypeId type = stated < 4 && !dice.one_in(8) ? dllama::weight_types[stated]
                                                    : dice.pick(dllama::weight_types);
  const auto layout = dllama::layout_of(*header, tensor_type(type), "");
  if (!layout.ok()) return true;
  file.size = dice.one_in(4) ? dice.pick(layout->tensors).bytes.begin : layout->file_bytes;
  return true;
}

void mutate(Files& files, Dice& dice) {
  const size_t index = dice.below(files.size());
  VirtualFile& file = files[index];
  if (dice.one_in(24)) {
    change_folder(files, index, dice);
  } else if (dice.one_in(6)) {
    damage(file, dice);
  } else if (!mutate_gguf(file, dice) && !mutate_json(file, dice) && !mutate_dllama(file, dice)) {
    dice.one_in(2) ? move_likely_number(file, dice) : damage(file, dice);
  }
  const bool thorough = dice.one_in(64);
  for (VirtualFile& each : files) each.thorough = thorough;
}

}  // namespace plumb::fuzz

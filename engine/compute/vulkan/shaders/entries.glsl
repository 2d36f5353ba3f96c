// EntryLayout::place_of of page_tables.h. From `first` on, `list` is as in cache.glsl.
uint entry_place(uint first, uint token, uint entry) {
  const uint nth_page = ((entry + 1) * p.block - 1) / 256;
  const uint page = list[min(first + list[first + 2 * token + 1] + nth_page, list.length() - 1)];
  return min(page, p.entry_pages - 1) * p.entry_slots + entry - nth_page * 256 / p.block;
}

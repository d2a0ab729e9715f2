// SPDX-License-Identifier: LGPL-2.1-or-later
#include "translate/fields.h"

#include "stream/app_meta.h"
#include "translate/structures.h"

namespace cudaipc::gst {
namespace {

using FieldType = wire::Field::Type;

// In the order of FieldType.
constexpr auto number_types =
    std::to_array<GType>({G_TYPE_BOOLEAN, G_TYPE_INT, G_TYPE_UINT, G_TYPE_INT64, G_TYPE_UINT64,
                          G_TYPE_FLOAT, G_TYPE_DOUBLE});

// ---- To the wire ----

// Appends fields. Its calls return false if a value cannot cross.
class FieldWriter {
 public:
  FieldWriter(wire::Bytes& out, Names names, int depth) : out_(out), names_(names), depth_(depth) {}

  bool write_all(const GstStructure* structure) {
#if GST_CHECK_VERSION(1, 26, 0)
    const auto each = [](const GstIdStr* name, const GValue* value, gpointer self) -> gboolean {
      return static_cast<FieldWriter*>(self)->write(gst_id_str_as_str(name), value);
    };
    return gst_structure_foreach_id_str(structure, each, this);
#else
    const auto each = [](GQuark name, const GValue* value, gpointer self) -> gboolean {
      return static_cast<FieldWriter*>(self)->write(g_quark_to_string(name), value);
    };
    return gst_structure_foreach(structure, each, this);
#endif
  }

  [[gnu::hot]] bool write(const char* name, const GValue* value) {
    switch (G_VALUE_TYPE(value)) {
      case G_TYPE_BOOLEAN:
        return put(wire::Field::of(name, FieldType::boolean, g_value_get_boolean(value) != FALSE));
      case G_TYPE_INT:
        return put(wire::Field::of(name, FieldType::int32, g_value_get_int(value)));
      case G_TYPE_UINT:
        return put(wire::Field::of(name, FieldType::uint32, g_value_get_uint(value)));
      case G_TYPE_INT64:
        return put(wire::Field::of(name, FieldType::int64, g_value_get_int64(value)));
      case G_TYPE_UINT64:
        return put(wire::Field::of(name, FieldType::uint64, g_value_get_uint64(value)));
      case G_TYPE_FLOAT:
        return put(wire::Field::of(name, FieldType::float32, g_value_get_float(value)));
      case G_TYPE_DOUBLE:
        return put(wire::Field::of(name, FieldType::float64, g_value_get_double(value)));
      default:
        break;
    }
    if (G_VALUE_HOLDS_STRING(value) && g_value_get_string(value))
      return put(
          {wire::bytes_in(name), FieldType::string, wire::bytes_in(g_value_get_string(value))});
    if (G_VALUE_HOLDS(value, G_TYPE_BYTES) && g_str_equal(name, packed_fields_name))
      return put_packed(static_cast<GBytes*>(g_value_get_boxed(value)));
    if (GST_VALUE_HOLDS_ARRAY(value))
      return write_items(name, FieldType::array, value, gst_value_array_get_size(value),
                         gst_value_array_get_value);
    if (GST_VALUE_HOLDS_LIST(value))
      return write_items(name, FieldType::list, value, gst_value_list_get_size(value),
                         gst_value_list_get_value);
    if (GST_VALUE_HOLDS_STRUCTURE(value))
      return write_structure(name, gst_value_get_structure(value));
    return write_other(name, value);
  }

 private:
  bool write_items(const char* name, FieldType type, const GValue* items, guint size,
                   const GValue* (*at)(const GValue*, guint)) {
    wire::Bytes content;
    FieldWriter inner(content, Names::as_they_are, depth_ + 1);
    bool can = depth_ < wire::Field::deepest;
    for (guint i = 0; can && i < size; ++i)
      can = inner.write("", at(items, i));
    return can && put({wire::bytes_in(name), type, content});
  }

  bool write_structure(const char* name, const GstStructure* structure) {
    wire::Bytes content;
    return structure && depth_ < wire::Field::deepest &&
           FieldWriter(content, Names::as_they_are, depth_ + 1).write_all(structure) &&
           put({wire::bytes_in(name), FieldType::structure,
                wire::pack(wire::Structure{gst_structure_get_name(structure), content})});
  }

  // GStreamer writes a type's name only as part of a structure: "s, v=(type)text;".
  bool write_other(const char* name, const GValue* value) {
    if (G_VALUE_HOLDS_POINTER(value) || G_VALUE_HOLDS_OBJECT(value) ||
        (G_VALUE_HOLDS_BOXED(value) && !adopt(gst_value_serialize(value))))
      return false;
    const Ref<GstStructure> alone(gst_structure_new_empty("s"));
    gst_structure_set_value(alone.get(), "v", value);
    const std::string whole = take_string(gst_structure_to_string(alone.get()));
    const std::string_view text = whole;
    const size_t open = text.find('(');
    const size_t close = text.find(')');
    return close != text.npos &&
           put({wire::bytes_in(name), FieldType::other,
                wire::pack(wire::OtherValue{text.substr(open + 1, close - open - 1),
                                            text.substr(close + 1, text.size() - close - 2)})});
  }

  bool put(const wire::Field& field) {
    if (names_ == Names::spelt)
      write_spelt(field, out_);
    else
      wire::Writer{out_}(field);
    return true;
  }

  bool put_packed(GBytes* fields) {
    gsize size = 0;
    const auto* bytes =
        static_cast<const uint8_t*>(fields ? g_bytes_get_data(fields, &size) : nullptr);
    out_.insert(out_.end(), bytes, bytes + size);
    return true;
  }

  wire::Bytes& out_;
  Names names_;
  int depth_;
};

// ---- From the wire ----

struct OwnedValue : GValue {
  OwnedValue() : GValue G_VALUE_INIT {}
  OwnedValue(const OwnedValue&) = delete;
  ~OwnedValue() { g_value_unset(this); }
};

Ref<GstStructure> structure_in(wire::ByteView bytes, int depth);

[[gnu::hot]] bool read_value(const wire::Field& field, int depth, GValue* value) {
  const auto set = [&](auto number) {
    g_value_init(value, number_types.at(static_cast<size_t>(field.type)));
    // Each of these types keeps its value at the start of the zeroed data.
    std::memcpy(&value->data[0], &number, sizeof number);
  };
  if (field.use_number(set))
    return true;

  if (field.type == FieldType::structure) {
    GstStructure* inner = structure_in(field.data, wire::deeper_than(depth)).release();
    g_value_take_boxed(g_value_init(value, GST_TYPE_STRUCTURE), inner);
    return inner != nullptr;
  }
  if (field.type == FieldType::other) {
    const auto other = wire::unpack<wire::OtherValue>(field.data);
    const Ref<GstStructure> alone =
        parse_structure(cat("s, v=(", other.type, ')', other.text, ';'));
    const GValue* parsed = alone ? gst_structure_get_value(alone.get(), "v") : nullptr;
    if (parsed)
      gst_value_init_and_copy(value, parsed);
    return parsed != nullptr;
  }
  if (field.type == FieldType::array || field.type == FieldType::list) {
    const bool is_array = field.type == FieldType::array;
    g_value_init(value, is_array ? GST_TYPE_ARRAY : GST_TYPE_LIST);
    bool is_whole = true;
    wire::for_each_field(field.data, [&](const wire::Field& item) {
      OwnedValue read;
      is_whole = is_whole && read_value(item, wire::deeper_than(depth), &read);
      if (is_whole)
        (is_array ? gst_value_array_append_value : gst_value_list_append_value)(value, &read);
    });
    return is_whole;
  }
  const std::string_view text = wire::text_in(field.data);
  g_value_take_string(g_value_init(value, G_TYPE_STRING),
                      g_strndup(text.empty() ? "" : text.data(), text.size()));
  return text.empty() || g_utf8_validate_len(text.data(), text.size(), nullptr);
}

[[gnu::hot]] bool read_fields(wire::ByteView fields, Names names, int depth, GstStructure* target) {
  bool is_whole = true;
  size_t count = 0;
  wire::Bytes packed;
  wire::for_each_field(fields, [&](const wire::Field& field) {
    if (++count > most_fields)
      return wire::Writer{packed}(field);
    OwnedValue value;
    is_whole = is_whole && read_value(field, depth, &value);
    const std::string name =
        names == Names::spelt ? spelling_of(field) : std::string(wire::text_in(field.name));
    if (is_whole)
      gst_structure_take_value(target, name.c_str(), &value);
  });
  if (!packed.empty()) {
    GValue value = G_VALUE_INIT;
    g_value_take_boxed(g_value_init(&value, G_TYPE_BYTES),
                       g_bytes_new(packed.data(), packed.size()));
    gst_structure_take_value(target, packed_fields_name, &value);
  }
  return is_whole;
}

Ref<GstStructure> structure_in(wire::ByteView bytes, int depth) {
  const auto [name, content] = wire::unpack<wire::Structure>(bytes);
  const auto fits = [](char c) { return g_ascii_isalnum(c) || strchr("/-_.:+", c); };
  if (name.empty() || !g_ascii_isalpha(name.front()) || !std::ranges::all_of(name, fits))
    return nullptr;
  Ref<GstStructure> structure(gst_structure_new_empty(std::string(name).c_str()));
  return read_fields(content, Names::as_they_are, depth, structure.get()) ? std::move(structure)
                                                                          : nullptr;
}

}  // namespace

bool can_cross(const GValue* value) {
  wire::Bytes unused;
  return FieldWriter(unused, Names::as_they_are, 0).write("", value);
}

[[gnu::hot]] std::optional<wire::Bytes> encode_fields(const GstStructure* structure, Names names) {
  constexpr size_t usual_size = 256;
  wire::Bytes fields;
  fields.reserve(usual_size);
  return FieldWriter(fields, names, 0).write_all(structure) ? std::optional(std::move(fields))
                                                            : std::nullopt;
}

std::optional<wire::Bytes> encode_structure(const GstStructure* structure) {
  const std::optional<wire::Bytes> fields = encode_fields(structure, Names::as_they_are);
  if (!fields)
    return std::nullopt;
  return wire::pack(wire::Structure{gst_structure_get_name(structure), *fields});
}

[[gnu::hot]] bool decode_fields(wire::ByteView fields, Names names, GstStructure* target) {
  return read_fields(fields, names, 0, target);
}

Ref<GstStructure> decode_structure(wire::ByteView structure) {
  return structure_in(structure, 0);
}

}  // namespace cudaipc::gst

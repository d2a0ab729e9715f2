// SPDX-License-Identifier: LGPL-2.1-or-later
// A plugin that claims our elements' names when it loads, as nvcodec does. It also has a JPEG
// decoder that fails as nvcodec's does for a progressive picture: with no message of its own.

#include <gst/gst.h>

static void class_init(gpointer klass, gpointer data) {
  (void)data;
  gst_element_class_set_static_metadata(klass, "Rival", "Test", "Has a name of ours", "Tests");
}

static gboolean add(GstPlugin* plugin, const char* name, const char* type_name) {
  const GType type = g_type_register_static_simple(GST_TYPE_BIN, type_name, sizeof(GstBinClass),
                                                   class_init, sizeof(GstBin), NULL, 0);
  return gst_element_register(plugin, name, GST_RANK_NONE, type);
}

static GstFlowReturn refuse(GstPad* pad, GstObject* parent, GstBuffer* buffer) {
  (void)pad, (void)parent;
  gst_buffer_unref(buffer);
  return GST_FLOW_ERROR;
}

static void decoder_class_init(gpointer klass, gpointer data) {
  (void)data;
  static GstStaticPadTemplate input =
      GST_STATIC_PAD_TEMPLATE("sink", GST_PAD_SINK, GST_PAD_ALWAYS, GST_STATIC_CAPS("image/jpeg"));
  gst_element_class_add_static_pad_template(klass, &input);
  gst_element_class_set_static_metadata(klass, "Rival", "Codec/Decoder/Video", "Fails", "Tests");
}

static void decoder_init(GTypeInstance* element, gpointer klass) {
  GstPad* input =
      gst_pad_new_from_template(gst_element_class_get_pad_template(klass, "sink"), "sink");
  gst_pad_set_chain_function(input, refuse);
  gst_element_add_pad(GST_ELEMENT(element), input);
  gst_element_add_pad(GST_ELEMENT(element), gst_pad_new("src", GST_PAD_SRC));
}

static gboolean plugin_init(GstPlugin* plugin) {
  const GType decoder =
      g_type_register_static_simple(GST_TYPE_ELEMENT, "RivalDecoder", sizeof(GstElementClass),
                                    decoder_class_init, sizeof(GstElement), decoder_init, 0);
  return gst_element_register(plugin, "rivaljpegdec", GST_RANK_MARGINAL, decoder) &&
         add(plugin, "rivalupload", "RivalUpload") && add(plugin, "cudaipcsink", "RivalSink") &&
         add(plugin, "cudaipcsrc", "RivalSrc");
}

#define PACKAGE "rival"

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, rival, "Claims cudaipc's names",
                  plugin_init, "1", "LGPL", PACKAGE, "Tests")

// Package browser tests the status page in headless Chromium, on running pipelines.
//
// With LSNFLOW_TEST_SCREENSHOTS set to a folder, the tests save each page there: wide and narrow, light and dark.
package browser

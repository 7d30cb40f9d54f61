// SPDX-License-Identifier: Apache-2.0

//go:build go1.21

package main

import (
	"github.com/spiffe/go-spiffe/v2/bundle/spiffebundle"
	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
)

func init() {
	loadJSON = func(domain spiffeid.TrustDomain, path string) (x509bundle.Source, error) {
		return spiffebundle.Load(domain, path)
	}
}

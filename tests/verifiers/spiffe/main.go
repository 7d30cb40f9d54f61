// SPDX-License-Identifier: Apache-2.0

// What go-spiffe makes of our SVIDs.
//
//	verify DOMAIN BUNDLE < CHAIN            prints the SPIFFE ID, or fails
//	serve DOMAIN BUNDLE ADDRESS CERT KEY    HTTPS that answers with its client's ID and serial number
package main

import (
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/spiffetls/tlsconfig"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
)

var loadJSON = func(spiffeid.TrustDomain, string) (x509bundle.Source, error) {
	return nil, errors.New("go-spiffe reads JSON bundles only with Go 1.21 or later")
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func verify(bundle x509bundle.Source) error {
	var chain [][]byte
	for block, rest := pem.Decode(must(io.ReadAll(os.Stdin))); block != nil; block, rest = pem.Decode(rest) {
		chain = append(chain, block.Bytes)
	}
	id, _, err := x509svid.ParseAndVerify(chain, bundle)
	fmt.Println(id)
	return err
}

func serve(domain spiffeid.TrustDomain, bundle x509bundle.Source, address, cert, key string) error {
	listener := must(tls.Listen("tcp", address, &tls.Config{
		Certificates:           []tls.Certificate{must(tls.LoadX509KeyPair(cert, key))},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		VerifyPeerCertificate:  tlsconfig.VerifyPeerCertificate(bundle, tlsconfig.AuthorizeMemberOf(domain)),
	}))
	fmt.Println("listening")
	return http.Serve(listener, http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		leaf := request.TLS.PeerCertificates[0]
		reply.Header().Set("Connection", "close")
		fmt.Fprintf(reply, "%s %X\n", must(x509svid.IDFromCert(leaf)), leaf.SerialNumber)
	}))
}

func main() {
	var bundle x509bundle.Source
	domain := must(spiffeid.TrustDomainFromString(os.Args[2]))
	if strings.HasSuffix(os.Args[3], ".json") {
		bundle = must(loadJSON(domain, os.Args[3]))
	} else {
		bundle = must(x509bundle.Load(domain, os.Args[3]))
	}
	if os.Args[1] == "serve" {
		log.Fatal(serve(domain, bundle, os.Args[4], os.Args[5], os.Args[6]))
	}
	must(0, verify(bundle))
}
